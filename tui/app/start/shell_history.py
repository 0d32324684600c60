"""Recent commands from the user's shell that could be the failing one."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cudafix.core.system.redact import redact
from cudafix.tui.last_failure import GPU_COMMAND

_FILES = (".bash_history", ".zsh_history", ".local/share/fish/fish_history")
_TAIL_BYTES = 256 * 1024
_ZSH_OR_FISH_PREFIX = re.compile(r": \d+:\d+;|- cmd: ")


def recent_commands(environ: Mapping[str, str]) -> list[str]:
    """Newest first, each once. One that holds a secret is not offered at all."""
    home = Path(environ.get("HOME", "/"))
    files = [Path(environ["HISTFILE"])] if environ.get("HISTFILE") else []
    files += sorted((home / name for name in _FILES), key=_modified, reverse=True)
    lines = (line for file in files for line in _newest_lines(file))
    return [
        line
        for line in dict.fromkeys(lines)
        if GPU_COMMAND.match(line) and line.isprintable() and redact(line) == line
        if not line.endswith("\\")
    ]


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _newest_lines(path: Path) -> Iterator[str]:
    try:
        with open(path, "rb") as file:
            start = file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            lines = file.read(_TAIL_BYTES).decode(errors="replace").splitlines()
    except OSError:
        return
    for line in reversed(lines[1:] if start else lines):
        prefix = _ZSH_OR_FISH_PREFIX.match(line)
        yield line[prefix.end() if prefix else 0 :].strip()
