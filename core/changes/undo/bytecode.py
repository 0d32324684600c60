"""Bytecode, which Python writes by itself whenever an environment is used."""

import contextlib
import os
from pathlib import Path

from cudafix.core.changes.undo.entry import read_entry
from cudafix.core.changes.undo.scope import Scope
from cudafix.core.system.files import remove_if_empty

_FOLDER = "__pycache__"


def is_bytecode(path: str) -> bool:
    return path.endswith(f"/{_FOLDER}") or f"/{_FOLDER}/" in path


def source_of(bytecode: str) -> str:
    folder, _, name = bytecode.rpartition(f"/{_FOLDER}/")
    return f"{folder}/{name.partition('.')[0]}.py"


def remove_orphans(folder: str) -> None:
    """Without its source, bytecode only keeps a removed package's folder importable."""
    cache = Path(folder, _FOLDER)
    for path in cache.glob("*"):
        if not os.path.exists(source_of(str(path))):
            path.unlink()
    remove_if_empty(cache)


def remove_written_since(moment: int, scope: Scope) -> None:
    """Except that of newer sources, which belongs to a package installed since."""
    for path, entry in scope.scan().items():
        if entry.is_file and entry.modified > moment and is_bytecode(path):
            source = read_entry(source_of(path))
            if source is None or source.modified <= moment:
                with contextlib.suppress(OSError):
                    os.unlink(path)
                remove_if_empty(os.path.dirname(path))
