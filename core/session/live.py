"""A running session as files, so that any terminal can watch it, leave and come back.

In the session's folder, `events` is appended to and `intents` is a named pipe. The loop holds a
lock on `alive`, and each view a shared one on `watchers`: the kernel lets go of both on any death.
"""

import contextlib
import fcntl
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO

from cudafix.core.model.errors import ExitStatus
from cudafix.core.model.events import Ended, Event, Intent
from cudafix.core.session.codec import decode, encode

DIED = "the repair's process died. Start cudafix again, or `cudafix undo`, to recover"


def open_session(folder: Path) -> int:
    """Make the files. Returns the `alive` lock, for the process that will run the loop."""
    os.close(_open(folder / "events", os.O_WRONLY))
    # Some network filesystems have no named pipes: such a session can still be watched.
    with contextlib.suppress(OSError):
        os.mkfifo(folder / "intents", 0o600)
    alive = _open(folder / "alive", os.O_RDWR)
    fcntl.flock(alive, fcntl.LOCK_EX)
    return alive


def is_alive(folder: Path) -> bool:
    return _is_locked(folder / "alive", fcntl.LOCK_SH)


def is_watched(folder: Path) -> bool:
    return _is_locked(folder / "watchers", fcntl.LOCK_EX)


class Broadcast:
    """The loop's end."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._events = open(folder / "events", "ab", buffering=0)

    def emit(self, event: Event) -> None:
        # A full disk must not stop the rollback that follows it.
        with contextlib.suppress(OSError):
            self._events.write(encode(event))
        if isinstance(event, Ended):
            # It may hold a command's secrets, and the views that still need it have it open.
            with contextlib.suppress(OSError):
                (self._folder / "events").unlink()

    def listen(self, deliver: Callable[[Intent], None]) -> None:
        pipe = _open_pipe(self._folder, 0, "rb")
        if not pipe:
            return

        def relay() -> None:
            for line in pipe:
                with contextlib.suppress(ValueError):
                    deliver(decode(line))

        threading.Thread(target=relay, name="intents", daemon=True).start()


class Watcher:
    """A view's end: a Connection."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._presence = open(_open(folder / "watchers", os.O_RDWR), "rb")
        fcntl.flock(self._presence, fcntl.LOCK_SH)
        self._events = open(folder / "events", "rb")
        self._intents = _open_pipe(folder, os.O_NONBLOCK, "wb")
        self._unfinished = b""
        self._ended = False

    def events(self) -> list[Event]:
        if self._ended or self._events.closed:
            return []
        alive = is_alive(self._folder)  # asked first, so that its last words are not missed
        *lines, self._unfinished = (self._unfinished + self._events.read()).split(b"\n")
        events: list[Event] = []
        for line in lines:
            with contextlib.suppress(ValueError):
                events.append(decode(line))
        self._ended = any(isinstance(event, Ended) for event in events)
        if not (alive or self._ended):
            self._ended = True
            events.append(Ended(ExitStatus.PROBLEM_REMAINS, error=DIED))
        return events

    def send(self, intent: Intent) -> None:
        if self._intents and not self._intents.closed:
            self._intents.write(encode(intent))

    def close(self) -> None:
        self._presence.close()
        self._events.close()
        if self._intents:
            self._intents.close()


def _open(path: Path, mode: int) -> int:
    return os.open(path, mode | os.O_CREAT, 0o600)


def _open_pipe(folder: Path, flags: int, mode: str) -> IO[bytes] | None:
    """Each end opens it both ways, so that nothing sent is lost while the other end is away."""
    try:
        return open(os.open(folder / "intents", os.O_RDWR | flags), mode, buffering=0)
    except FileNotFoundError:
        return None


def _is_locked(path: Path, probe: int) -> bool:
    try:
        with open(path, "r+b") as file:
            fcntl.flock(file, probe | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False
