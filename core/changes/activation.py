"""Adding variable edits to an environment's activation, in scripts that need no cudafix."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from cudafix.core.changes.dialects import DIALECTS, Dialect
from cudafix.core.model.variables import VariableEdit

# Late in the alphabet, to run after the scripts of conda's own compiler and CUDA packages.
_CONDA_NAME = "zz-cudafix"
_NOTE = "# cudafix edits: "
_START = "# >>> Added by cudafix. `cudafix undo` removes it. >>>"
_END = "# <<< Added by cudafix <<<"
_BLOCK = re.compile(rf"\n{re.escape(_START)}\n.*\n{re.escape(_END)}\n", re.DOTALL)


def has_activation(prefix: Path) -> bool:
    return _is_conda(prefix) or os.path.isfile(prefix / "bin" / "activate")


def can_edit(prefix: Path) -> bool:
    folder = prefix if _is_conda(prefix) else prefix / "bin"
    return has_activation(prefix) and os.access(folder, os.W_OK)


def read_note(prefix: Path) -> tuple[Path, str]:
    """The line of the main script from which cudafix reads its edits back."""
    path = _conda_script(prefix, "activate", "sh") if _is_conda(prefix) else prefix / "bin/activate"
    text = _read(path) if os.access(path, os.R_OK) else ""
    found = re.search(rf"^{_NOTE}(.*)", text, re.MULTILINE)
    return path, found[1] if found else ""


def scripts_with(
    prefix: Path, edits: Sequence[VariableEdit], note: str, key: str
) -> dict[Path, str]:
    write = _conda_scripts if _is_conda(prefix) else _venv_scripts
    scripts: dict[Path, str] = {}
    for dialect in DIALECTS:
        restore = dialect.restore(edits, key)
        # Restoring first makes it harmless to activate twice, or in a shell's child.
        apply = [
            *([_NOTE + note] if dialect.shell == "sh" else []),
            *restore,
            *dialect.apply(edits, key),
        ]
        scripts |= write(prefix, dialect, apply, restore)
    return scripts


def _conda_scripts(
    prefix: Path, dialect: Dialect, apply: list[str], restore: list[str]
) -> dict[Path, str]:
    return {
        _conda_script(prefix, moment, dialect.shell): _block(dialect.script(lines)).lstrip()
        for moment, lines in (("deactivate", restore), ("activate", apply))
    }


def _venv_scripts(
    prefix: Path, dialect: Dialect, apply: list[str], restore: list[str]
) -> dict[Path, str]:
    path = prefix / "bin" / dialect.venv_script
    if not path.is_file():
        return {}
    original = _BLOCK.sub("", _read(path)).replace(dialect.hook, "")
    hooked = re.sub(
        dialect.deactivate_start, lambda start: start[0] + dialect.hook, original, count=1
    )
    undo_script = path.with_name(f"cudafix-deactivate.{dialect.shell}")
    return {
        undo_script: _block([dialect.unwatch, *dialect.script(restore)]).lstrip(),
        path: hooked + _block([dialect.watch, *dialect.script(apply)]),
    }


def _block(lines: Sequence[str]) -> str:
    return "\n".join(["", _START, *lines, _END, ""])


def _is_conda(prefix: Path) -> bool:
    return os.path.isdir(prefix / "conda-meta")


def _conda_script(prefix: Path, moment: str, shell: str) -> Path:
    return prefix / "etc" / "conda" / f"{moment}.d" / f"{_CONDA_NAME}.{shell}"


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes())
