"""Which session under way a user has come back for."""

import contextlib
import os
from pathlib import Path

from cudafix.core.model.events import Connection
from cudafix.core.model.request import Request
from cudafix.core.session.live import Watcher, is_alive, is_watched
from cudafix.core.session.transcripts import Summary, sessions
from cudafix.core.system.redact import redact_words


def running_work(request: Request) -> Connection | None:
    if request.yes or request.dry_run or request.logs or not request.probe:
        return None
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
