"""From what the user typed or pasted to the next request."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from cudafix.core.model.errors import BadInput
from cudafix.core.model.request import Request
from cudafix.core.system.folders import make_private, state_folder
from cudafix.tui.command_line import as_command, is_log, split_line
from cudafix.tui.requests import runnable

_KEPT_PASTES = 10


def with_command(request: Request, line: str) -> Request:
    """The name of a file that is no program means that log."""
    if is_log(os.path.expanduser(line)) and not shutil.which(line):
        return with_log(request, line)
    return replace(request, command=runnable(as_command(split_line(line))), logs=(), probe=True)


def with_log(request: Request, name: str) -> Request:
    return replace(request, command=(), logs=(str(request.cwd / os.path.expanduser(name)),))


def with_python(request: Request, name: str) -> Request:
    return replace(request, python=Path(os.path.expanduser(name)), probe=True)


def with_pasted_log(request: Request, pasted: str) -> Request:
    try:
        folder = make_private(state_folder() / "pasted")
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-_KEPT_PASTES]:
            old.unlink()
        with tempfile.NamedTemporaryFile(suffix=".log", prefix="", dir=folder, delete=False) as log:
            log.writelines(line + b"\n" for line in pasted.encode(errors="replace").splitlines())
    except OSError as error:
        raise BadInput(f"The pasted log could not be saved: {error.strerror}") from error
    return with_log(request, log.name)
