"""What a typed word or line stands for: a command to run, or a log to read."""

import os
import re
import shlex
import shutil

from cudafix.core.model.errors import BadInput
from cudafix.core.model.plan import Argv

_QUOTED = re.compile(r"'[^']*'|(\"(?:\\.|[^\"\\])*\")")
_EXPANDS = re.compile(r"[$`]")
_SHELL_SYNTAX = re.compile(r"[|&;<>*?~#(){}\n]")
_INTERPRETERS = {".py": "python", ".sh": "bash"}


def split_line(line: str) -> Argv:
    """A plain command is split here, so that its environment can be told from its words."""
    try:
        words = tuple(shlex.split(line))
    except ValueError as error:
        raise BadInput(f"that command is unfinished: {str(error).lower()}") from error
    expands = _EXPANDS.search(_QUOTED.sub(r"\1", line))
    if expands or _SHELL_SYNTAX.search(_QUOTED.sub("", line)):
        return ("bash" if shutil.which("bash") else "sh", "-c", line)
    return words


def is_log(name: str) -> bool:
    """Judged by content, since every file is executable on a Windows drive in WSL."""
    if not os.path.isfile(name):
        return os.path.exists(name) and not os.path.isdir(name)  # a pipe: <(kubectl logs job)
    if os.path.splitext(name)[1] in _INTERPRETERS:
        return False
    try:
        with open(name, "rb") as file:
            return not file.read(4).startswith((b"#!", b"\x7fELF"))
    except OSError:
        return not os.access(name, os.X_OK)


def as_command(words: Argv) -> Argv:
    """`train.py` is started by its path if it can be, and by its interpreter if not."""
    name = words[0]
    if shutil.which(name) or not os.path.isfile(name):
        return words
    if os.access(name, os.X_OK):
        return (os.path.join(".", name), *words[1:])
    interpreter = _INTERPRETERS.get(os.path.splitext(name)[1])
    return (interpreter, *words) if interpreter else words
