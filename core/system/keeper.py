"""A small program that stands by one command, as a terminal and its shell would.

It gives the command a pseudo-terminal, which keeps output in order and unbuffered, and copies that
output to a file, so the command never waits for cudafix. It kills the command if cudafix dies. It
outlives the command for as long as a background job still writes to the terminal.

Its input is one line of JSON with the order, and then whatever is typed. Its output is the lines
`started PID`, perhaps `error REASON`, and `ended STATUS`. It runs under `python -I -S`.
"""

import errno
import fcntl
import json
import os
import signal
import struct
import termios
import threading
import time

TYPE_CHECKING = False  # typing is slow to load
if TYPE_CHECKING:
    from typing import NoReturn

# Wide, because pip and rich break lines at the terminal's edge, even inside a path.
_ROWS, _COLUMNS = 50, 160
_OUTPUT_FLAGS = 1
_SECONDS_FOR_LAST_OUTPUT = 1
_TAIL_BYTES = 1 << 20
_SECONDS_BETWEEN_SAMPLES = 5
_THINNED = b"\n[cudafix has no room for more: it keeps a line now and then, and the end]\n"
_GAP = b"\n[the end of the output follows]\n"
# An ignored signal stays ignored across exec, and cudafix ignores some to survive a hang-up.
ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


def restore_signals() -> None:
    for number in (*ENDING_SIGNALS, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTTOU):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def execute(argv: list[str], environ: dict[str, str]) -> "NoReturn":
    """As a shell does, which runs a text file that has no #! line itself."""
    restore_signals()
    try:
        os.execve(argv[0], argv, environ)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        with open(argv[0], "rb") as file:
            if b"\0" in file.read(256):
                raise
        os.execve("/bin/sh", ["/bin/sh", *argv], environ)


class _Recording:
    """Past its limit, or on a full disk, it keeps the end of the output, where the error is."""

    def __init__(self, file: int, limit: int) -> None:
        self._file = file
        self._room = limit
        self._tail = bytearray()
        self._next_sample = 0.0

    def copy_from(self, terminal: int) -> None:
        while block := _read(terminal):
            written = _write(self._file, block[: self._room]) if self._room else 0
            self._room -= written
            if written < len(block):
                self._room = 0
                self._tail += block[written:]
                if len(self._tail) > 2 * _TAIL_BYTES:
                    del self._tail[:-_TAIL_BYTES]
                self._sample()

    def _sample(self) -> None:
        """Whoever follows the output still sees that the job lives."""
        if time.monotonic() > self._next_sample:
            lines = self._tail[-2000:].replace(b"\r", b"\n").split(b"\n")[1:-1]
            _write(self._file, b"".join(lines[-1:]) + b"\n" if self._next_sample else _THINNED)
            self._next_sample = time.monotonic() + _SECONDS_BETWEEN_SAMPLES

    def close(self) -> None:
        tail = bytes(self._tail[-_TAIL_BYTES:])
        size = os.fstat(self._file).st_size
        if tail and _write(self._file, _GAP + tail) < len(_GAP + tail):
            room = os.fstat(self._file).st_size
            ending = (_GAP + tail)[-max(room, 1) :]
            os.ftruncate(self._file, min(size, max(0, room - len(ending))))
            _write(self._file, ending)


def main() -> None:
    for number in (*ENDING_SIGNALS, signal.SIGTTOU):
        signal.signal(number, signal.SIG_IGN)
    orders = open(0, "rb")
    order = json.loads(orders.readline())
    terminal, far_end = _open_terminal()
    # With no controlling terminal, a password prompt fails at once instead of waiting.
    if interactive := order["interactive"]:
        fcntl.ioctl(far_end, termios.TIOCSCTTY, 0)
    source = order["input"] or (far_end if interactive else os.open(os.devnull, os.O_RDONLY))
    for descriptor in (source, order["output"]):
        os.set_inheritable(descriptor, False)
    command = os.fork()
    if not command:
        _become_command(order["argv"], order["environ"], order["cwd"], source, far_end, interactive)
    _make_group(command)
    if source != far_end:
        os.close(source)
    ended = threading.Event()

    def pass_typing_on() -> None:
        while typed := orders.read1():
            _write(terminal, typed)
        if not ended.is_set():
            os.killpg(command, signal.SIGKILL)

    recording = _Recording(order["output"], order["limit"])
    copying = threading.Thread(target=recording.copy_from, args=(terminal,))
    copying.start()
    threading.Thread(target=pass_typing_on, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(command, 0)[1])
    ended.set()
    if interactive:  # or its background jobs would get SIGHUP when this process ends
        os.tcsetpgrp(far_end, os.getpid())
    os.close(far_end)
    copying.join(_SECONDS_FOR_LAST_OUTPUT)
    recording.close()
    _write(1, b"ended %d\n" % status)
    copying.join()
    os._exit(0)


def _open_terminal() -> tuple[int, int]:
    terminal, far_end = os.openpty()
    settings = termios.tcgetattr(far_end)
    settings[_OUTPUT_FLAGS] &= ~termios.OPOST  # or every \n would be saved as \r\n
    termios.tcsetattr(far_end, termios.TCSANOW, settings)
    fcntl.ioctl(far_end, termios.TIOCSWINSZ, struct.pack("4H", _ROWS, _COLUMNS, 0, 0))
    return terminal, far_end


def _become_command(
    argv: list[str], environ: dict[str, str], cwd: str, source: int, terminal: int, foreground: bool
) -> None:
    reports = os.dup(1)
    try:
        _make_group(os.getpid())
        if foreground:
            os.tcsetpgrp(terminal, os.getpid())
        os.write(reports, b"started %d\n" % os.getpid())
        for number, descriptor in enumerate((source, terminal, terminal)):
            os.dup2(descriptor, number)
        os.chdir(cwd)
        execute(argv, environ)
    except (OSError, ValueError) as error:
        _write(reports, f"error {getattr(error, 'strerror', None) or error}\n".encode())
    finally:
        os._exit(127)


def _make_group(pid: int) -> None:
    """Both sides of the fork do it, so that neither has to wait for the other."""
    try:  # noqa: SIM105 (contextlib is slow to load)
        os.setpgid(pid, pid)
    except OSError:
        pass


def _read(terminal: int) -> bytes:
    try:
        return os.read(terminal, 1 << 16)
    except OSError:  # every process has closed the far end
        return b""


def _write(descriptor: int, block: bytes) -> int:
    """How much of it was written."""
    done = 0
    try:
        while done < len(block):
            done += os.write(descriptor, block[done:])
    except OSError:
        pass
    return done


if __name__ == "__main__":
    main()
