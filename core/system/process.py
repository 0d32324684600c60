"""The one module that starts processes."""

import contextlib
import errno
import math
import os
import queue
import selectors
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from cudafix.core.model.errors import BadInput
from cudafix.core.model.outcome import CommandResult
from cudafix.core.system import child_setup
from cudafix.core.system.spool import append_output, open_spool
from cudafix.core.system.terminal_pair import TerminalPair

CAPTURE_LIMIT = 16 << 20

_SECONDS_FOR_LAST_OUTPUT = 3

_outer_marks: ContextVar[tuple[str, ...]] = ContextVar("outer_marks", default=())


@dataclass(frozen=True)
class Captured:
    status: int | None  # negative for a signal; None when it never started or never ended
    stdout: str = ""
    stderr: str = ""
    problem: str = ""  # why there is no ordinary exit status
    timed_out: bool = False


class Control:
    """Lets another thread stop a running command, or type into it."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self._typed: queue.SimpleQueue[str] = queue.SimpleQueue()

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self) -> None:
        self._cancelled.set()

    def type(self, text: str) -> None:
        self._typed.put(text)

    def take_typed(self) -> str:
        return "".join(self._typed.get() for _ in range(self._typed.qsize()))


def capture(
    argv: Sequence[str | Path], environ: Mapping[str, str], timeout: float, cwd: Path | None = None
) -> Captured:
    """Run a quick probe. It never raises, and returns on time even if the child is unkillable."""
    name = os.path.basename(argv[0])
    deadline = time.monotonic() + timeout
    try:
        child = _popen(argv, cwd, environ, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except (OSError, ValueError) as error:
        return Captured(None, problem=f"{name} could not be started: {_reason(error)}")
    try:
        stdout, stderr = _read_pipes(child, deadline)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(max(0, deadline - time.monotonic()))
        status = child.returncode
    finally:
        _abandon(child)
    if status is None:
        return Captured(None, stdout, stderr, f"{name} gave no answer in {timeout:g} s", True)
    problem = f"{name} {describe_status(status)}" if status < 0 else ""
    return Captured(status, stdout, stderr, problem)


def stream(
    argv: Sequence[str],
    *,
    cwd: Path,
    environ: Mapping[str, str],
    output: Path,
    control: Control,
    timeout: float | None = None,
    interactive: bool = False,
) -> CommandResult:
    """Run a command on a terminal of its own, and append what it prints to `output` as it comes.

    Raises BadInput if it cannot be started, or prints more than spool.OUTPUT_LIMIT.
    """
    from cudafix.core.system import process_tree

    program = find_program(argv[0], cwd, environ)
    mark = os.urandom(8).hex()
    environ = process_tree.with_marks(environ, *_outer_marks.get(), mark)
    typed = control.take_typed if interactive else lambda: ""
    started = time.monotonic()
    with open_spool(output) as spool, TerminalPair(typed) as terminal, _watchdog() as watchdog:
        child = _start([program, *argv[1:]], cwd, environ, terminal, interactive, watchdog)

        def ended() -> bool:
            return not child.is_alive()[0]

        finished = False
        try:
            _relay(terminal, spool, timeout or math.inf, lambda: ended() or control.cancelled)
            finished = ended()
            cancelled = control.cancelled and not finished
            seconds = time.monotonic() - started
            if not (finished or cancelled):
                # Python answers with a traceback, which shows where it hung.
                _signal_group(child.pid, signal.SIGINT)
                _relay(terminal, spool, _SECONDS_FOR_LAST_OUTPUT, ended)
        finally:
            if not finished:
                process_tree.end_marked(mark, session=child.pid)
        try:
            _relay(terminal, spool, _SECONDS_FOR_LAST_OUTPUT, lambda: terminal.hung_up)
        finally:
            process_tree.end_session(child.pid)
    status = child.wait() if ended() else -signal.SIGKILL
    return CommandResult(tuple(argv), status, seconds, not (finished or cancelled), cancelled)


@contextlib.contextmanager
def marked(mark: str) -> Iterator[None]:
    """Whatever this thread streams meanwhile can be ended with `process_tree.end_marked`."""
    token = _outer_marks.set((*_outer_marks.get(), mark))
    try:
        yield
    finally:
        _outer_marks.reset(token)


def spawn_detached(
    argv: Sequence[str | Path],
    *,
    cwd: Path,
    environ: Mapping[str, str],
    output: Path,
    pass_fds: Sequence[int] = (),
) -> "subprocess.Popen[bytes]":
    """Start a process that outlives this one and its terminal."""
    with open_spool(output) as spool:
        return _popen(argv, cwd, environ, stdout=spool, stderr=spool, pass_fds=pass_fds)


def become(argv: Sequence[str], environ: Mapping[str, str]) -> NoReturn:
    """Replace this process, so that the command keeps its terminal, signals and exit status."""
    program = find_program(argv[0], Path.cwd(), environ)
    child_setup.restore_signals()
    try:
        os.execve(program, [program, *argv[1:]], environ)
    except OSError as error:
        if error.errno == errno.ENOEXEC and _is_plain_script(program):
            become(["/bin/sh", program, *argv[1:]], environ)
        raise BadInput(f"{argv[0]} could not be started: {_reason(error)}") from error


def find_program(name: str, cwd: Path, environ: Mapping[str, str]) -> str:
    """The file that a shell in `cwd` would run. Links stay unresolved: they select a venv."""
    if os.sep in name:
        path = os.path.join(cwd, name)
        if shutil.which(path):
            return path
        raise BadInput(f"{name}: {'not executable' if os.path.exists(path) else 'no such file'}")
    folders = (os.path.join(cwd, folder) for folder in os.get_exec_path(environ))
    found = shutil.which(name, path=os.pathsep.join(folders))
    if not found:
        raise BadInput(f"{name}: command not found")
    return found


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


def _popen(
    argv: Sequence[str | Path], cwd: Path | None, environ: Mapping[str, str], **streams: Any
) -> "subprocess.Popen[bytes]":
    # A hook before exec rules out the much faster vfork, so it is used only when needed.
    set_up = child_setup.restore_signals if child_setup.ignores_signals() else None
    return subprocess.Popen(
        argv,
        cwd=cwd,
        env=environ,
        start_new_session=True,
        preexec_fn=set_up,
        **{"stdin": subprocess.DEVNULL, **streams},
    )


def _read_pipes(child: "subprocess.Popen[bytes]", deadline: float) -> tuple[str, str]:
    received = {pipe: bytearray() for pipe in (child.stdout, child.stderr) if pipe}
    with selectors.DefaultSelector() as selector:
        for pipe, kept in received.items():
            selector.register(pipe, selectors.EVENT_READ, kept)
        while selector.get_map() and time.monotonic() < deadline:
            # A grandchild may keep the pipes open for ever.
            exited = child.poll() is not None
            ready = selector.select(0 if exited else 0.05)
            if exited and not ready:
                break
            for key, _ in ready:
                if block := os.read(key.fd, 1 << 16):
                    key.data.extend(block[: CAPTURE_LIMIT - len(key.data)])
                else:
                    selector.unregister(key.fileobj)
    stdout, stderr = (kept.decode(errors="replace") for kept in received.values())
    return stdout, stderr


def _abandon(child: "subprocess.Popen[bytes]") -> None:
    _signal_group(child.pid, signal.SIGKILL)
    for pipe in filter(None, (child.stdout, child.stderr)):
        pipe.close()
    if child.returncode is None:
        # A process stuck in a driver call survives SIGKILL, so nobody may wait for it.
        threading.Thread(target=child.wait, daemon=True).start()


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, number)


def _start(
    argv: Sequence[str],
    cwd: Path,
    environ: Mapping[str, str],
    terminal: TerminalPair,
    interactive: bool,
    watchdog: int,
) -> Any:
    import sh

    with open(os.devnull, "rb") as nothing:
        try:
            running: Any = sh.Command(argv[0])(
                *argv[1:],
                _cwd=str(cwd),
                _env=dict(environ),
                _in=terminal.child_end if interactive else nothing,
                _out=terminal.child_end,
                _err_to_out=True,
                _bg=True,
                _bg_exc=False,
                _new_session=True,
                _preexec_fn=child_setup.for_command(interactive, watchdog),
            )
        except sh.ForkException as error:
            reason = str(error).strip().splitlines()[-1].split(": ", 1)[-1].strip()
            if f"[Errno {errno.ENOEXEC}]" in reason and _is_plain_script(argv[0]):
                return _start(["/bin/sh", *argv], cwd, environ, terminal, interactive, watchdog)
            raise BadInput(f"{argv[0]} could not be started: {reason}") from error
    terminal.child_end.close()
    return running.process


def _is_plain_script(program: str) -> bool:
    """Shells run a text file that has no #! line themselves."""
    with open(program, "rb") as file:
        return b"\0" not in file.read(256)


@contextlib.contextmanager
def _watchdog() -> Iterator[int]:
    """A pipe to a process that, if this one dies, kills the group last written to it.

    It starts before the command, which names its own group, so that no moment is unguarded.
    """
    script = 'while read line; do group=$line; done; [ "$group" ] && kill -9 "-$group"'
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with _popen(["/bin/sh", "-c", script], None, {}, **streams) as watchdog:
        assert watchdog.stdin
        try:
            yield watchdog.stdin.fileno()
        finally:
            watchdog.kill()


def _relay(
    terminal: TerminalPair, spool: BinaryIO, seconds: float, done: Callable[[], bool]
) -> None:
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline:
        append_output(spool, terminal.read())


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
