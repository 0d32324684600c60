"""The start-up hook, which makes saved variables hold however an environment's Python is started.

`hook.py` and `preload.py` are copied into site-packages, so they work with cudafix uninstalled.
"""

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from cudafix.core.model.variables import VariableEdit

_HOOK, _PRELOAD = "_cudafix_startup", "_cudafix_preload"
_FIRST = "00-cudafix"  # other .pth files may already need the variables
_HEADER = "# Added by cudafix. `cudafix undo` removes it.\n"
_NOTE = "# cudafix edits: "


def files(
    record: Mapping[str, object],
    edits: Sequence[VariableEdit],
    prefix: Path,
    site: Path | None = None,
    key: str = "",
) -> dict[str, str]:
    """The text of each file, by its name in site-packages. None of them names `prefix`.

    With no `site` to survey, as for another machine, the hook reads each module as it is loaded.
    """
    from cudafix.core.changes.startup.survey import survey

    def literal(value: object) -> str:
        text = json.dumps(value).replace(_quoted(prefix), '"$PREFIX/')
        return ascii(json.loads(text))

    wanted, copies = survey(site, edits) if site else ({}, {})
    note = _NOTE + json.dumps(record).replace(_quoted(prefix), '"$PREFIX/')
    saved = f"{note}\nEDITS = {literal(record['edits'])}\nKEY = {key!r}\n"
    tables = f"WANTED = {literal(wanted)}\nCOPIES = {literal(copies)}\n"
    return {
        f"{_HOOK}.py": f"{_source('hook')}\n\n{saved}",
        f"{_PRELOAD}.py": f"{_source('preload')}\n\n{tables}",
        f"{_FIRST}.pth": f"{_HEADER}import {_HOOK}; {_HOOK}.start()\n",
        f"{_FIRST}.start": f"{_HEADER}{_HOOK}:start\n",  # PEP 829 retires imports in .pth files
    }


def read_record(prefix: Path) -> tuple[Path, str]:
    """The line of the installed hook from which cudafix reads its edits back."""
    patterns = (f"{lib}/py*/*-packages/{_HOOK}.py" for lib in ("lib", "lib64", "local/lib"))
    for path in (path for pattern in patterns for path in prefix.glob(pattern)):
        found = re.search(f"(?m)^{_NOTE}(.*)", os.fsdecode(path.read_bytes()))
        return path, found[1].replace('"$PREFIX/', _quoted(prefix)) if found else ""
    return prefix, ""


def leave_own_process() -> None:
    """Where cudafix lives in a hooked environment, commands must not inherit the hook's edits."""
    if hook := sys.modules.get(_HOOK):
        hook.restore()


def _quoted(prefix: Path) -> str:
    """How a path inside the environment begins in JSON."""
    return json.dumps(f"{prefix}/")[:-1]


def _source(name: str) -> str:
    return _HEADER + Path(__file__).with_name(f"{name}.py").read_text()
