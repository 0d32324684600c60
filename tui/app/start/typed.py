"""From what the user typed or pasted to the next request."""

import os
import re
import shlex
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from cudafix.core.model.errors import BadInput
from cudafix.core.model.plan import Argv
from cudafix.core.model.request import Request
from cudafix.core.system.folders import make_private, state_folder
from cudafix.tui.requests import runnable

_QUOTED = re.compile(r"'[^']*'|(\"(?:\\.|[^\"\\])*\")")
_EXPANDS = re.compile(r"[$`]")
_SHELL_SYNTAX = re.compile(r"[|&;<>*?~#(){}]")
_KEPT_PASTES = 10


def with_command(request: Request, line: str) -> Request:
    """The name of a file that is no program means that log."""
    path = request.cwd / os.path.expanduser(line)
    is_program = os.access(path, os.X_OK) or line.endswith((".py", ".sh")) or shutil.which(line)
    if os.path.isfile(path) and not is_program:
        return with_log(request, line)
    return replace(request, command=parse_command(line), logs=(), probe=True)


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


def parse_command(line: str) -> Argv:
    """A plain command is split here, so that its environment can be told from its words."""
    try:
        words = tuple(shlex.split(line))
    except ValueError as error:
        raise BadInput(f"That command is unfinished: {str(error).lower()}") from error
    expands = _EXPANDS.search(_QUOTED.sub(r"\1", line))
    if expands or _SHELL_SYNTAX.search(_QUOTED.sub("", line)):
        return ("bash" if shutil.which("bash") else "sh", "-c", line)
    return runnable(words)
