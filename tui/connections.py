"""Three ways to reach a loop: in a thread, in a detached process, or one that already runs."""

import contextlib
import os
import queue
import sys
import threading
from pathlib import Path

from cudafix.core.model.events import Connection, Event, Intent
from cudafix.core.model.request import Request
from cudafix.core.session.codec import encode
from cudafix.core.session.live import Watcher, is_alive, is_watched, open_session
from cudafix.core.session.transcripts import Summary, new_session_folder, sessions
from cudafix.core.system.process import spawn_detached
from cudafix.core.system.redact import redact_words


class InThread:
    """For scripts: killing the command that they started ends the work too."""

    def __init__(self, request: Request) -> None:
        from cudafix.tui.worker import Worker

        folder = new_session_folder()
        alive = open_session(folder)
        self._presence = Watcher(folder)
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._worker = Worker(request, folder, alive, self._events.put)
        threading.Thread(target=self._worker.run, name="loop", daemon=True).start()

    def events(self) -> list[Event]:
        return [self._events.get() for _ in range(self._events.qsize())]

    def send(self, intent: Intent) -> None:
        self._worker.channel.deliver(intent)

    def close(self) -> None:
        self._presence.close()


def detached(request: Request) -> Connection:
    """For people: the work outlives the terminal."""
    folder = new_session_folder()
    alive = open_session(folder)
    watcher = Watcher(folder)
    (folder / "request").touch(0o600)
    (folder / "request").write_bytes(encode(request))
    spawn_detached(
        [sys.executable, "-m", "cudafix.tui.worker", str(alive)],
        cwd=folder,  # `-m` imports from here, where no file of the user's can shadow a module
        environ=os.environ,
        output=folder / "worker.log",
        pass_fds=[alive] if request.stdin is None else [alive, request.stdin],
    )
    os.close(alive)
    return watcher


def running_work(request: Request) -> Connection | None:
    """The repair that the user most likely came back for."""
    here = os.uname().nodename
    live = [
        (folder, summary)
        for folder, summary in sessions()
        if summary.host == here
        and is_alive(folder)
        and (summary.changing or not is_watched(folder))
    ]
    if request.command:  # another command's verdict would pass for this one's
        live = [entry for entry in live if tuple(entry[1].command) == redact_words(request.command)]
    for folder, _ in _most_fitting(live, request) if live else ():
        with contextlib.suppress(FileNotFoundError):  # it ended just now
            return Watcher(folder)
    return None


def _most_fitting(live: list[tuple[Path, Summary]], request: Request) -> list[tuple[Path, Summary]]:
    from cudafix.core.machine.target import find_target
    from cudafix.core.model.fact import known
    from cudafix.core.model.snapshot import EnvironmentKind

    target = known(find_target(request.command, request.python, os.environ, request.cwd))
    same = [entry for entry in live if target and entry[1].prefix == str(target.prefix)]
    # A new login has activated nothing, and that is no choice of another environment.
    chose = target and target.kind in (EnvironmentKind.VENV, EnvironmentKind.CONDA)
    return same if same or chose or request.command or request.python else live
