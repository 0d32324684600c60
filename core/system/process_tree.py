"""Finding and ending everything that a command started.

A command carries a random mark in its environment, which its descendants inherit. Unlike a pid,
a mark can be written down before the command starts, and is never reused.
"""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Mapping

import psutil

_MARKS = "CUDAFIX_MARKS"
_SECONDS_TO_TIDY_UP = 3
_SECONDS_TO_DIE = 10


def with_marks(environ: Mapping[str, str], *marks: str) -> dict[str, str]:
    return {**environ, _MARKS: " ".join([*environ.get(_MARKS, "").split(), *marks])}


def end_marked(mark: str, session: int | None = None) -> tuple[int, ...]:
    """End what bears `mark` or is in `session`. Returns the pids that even SIGKILL did not end."""
    return _end(lambda process: _in_session(process, session) or _bears(process, mark))


def end_session(session: int) -> tuple[int, ...]:
    """As closing a terminal does: a server that left the session on purpose stays."""
    return _end(lambda process: _in_session(process, session))


def members(session: int) -> tuple[int, ...]:
    """The pids that still run in `session`, but for its leader."""
    family = _family(lambda process: _in_session(process, session), set())
    return tuple(sorted({process.pid for process in family} - {session}))


def _end(belongs: Callable[[psutil.Process], bool]) -> tuple[int, ...]:
    alive = _family(belongs, set())
    _signal(alive, signal.SIGTERM)
    _signal(alive, signal.SIGCONT)
    started = time.monotonic()
    while alive and time.monotonic() - started < _SECONDS_TO_TIDY_UP + _SECONDS_TO_DIE:
        if time.monotonic() - started > _SECONDS_TO_TIDY_UP:
            _signal(alive, signal.SIGKILL)
        time.sleep(0.02)
        alive = _family(belongs, alive)
    return tuple(sorted(process.pid for process in alive))


def _family(
    belongs: Callable[[psutil.Process], bool], known: set[psutil.Process]
) -> set[psutil.Process]:
    """The living processes that belong or are already known, with their descendants."""
    family: set[psutil.Process] = set()
    parents = {}
    for pid in set(psutil.pids()) - {os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            parents[process] = process.ppid()
            if process in known or belongs(process):
                family.add(process)
    generation = family.copy()
    while pids := {process.pid for process in generation}:
        generation = {child for child, parent in parents.items() if parent in pids} - family
        family |= generation
    return family


def _in_session(process: psutil.Process, session: int | None) -> bool:
    return os.getsid(process.pid) == session


def _bears(process: psutil.Process, mark: str) -> bool:
    ours = process.uids().real == os.getuid()
    return ours and mark in process.environ().get(_MARKS, "").split()


def _signal(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)
