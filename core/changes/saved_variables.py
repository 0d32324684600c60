"""The variable edits that are saved for an environment.

They are kept in its activation script itself, so that they go when the environment is made anew
and a replay never passes on edits that a new shell would lack. Where there is no such script, or
it is read-only, they are kept in the state folder.
"""

import json
import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from cudafix.core.changes import activation
from cudafix.core.changes.environment_folder import environment_folder
from cudafix.core.changes.journal import require_known_format
from cudafix.core.model.errors import UnreadableRecord
from cudafix.core.model.variables import Action, VariableEdit

FORMAT = 1


def saved_edits(prefix: Path) -> tuple[VariableEdit, ...]:
    return (*_activation_edits(prefix), *_state_edits(prefix))


def files_after(prefix: Path, edits: Sequence[VariableEdit]) -> dict[Path, tuple[bytes, int]]:
    """The content and mode of each file that has to be written to save `edits` too."""
    if not activation.can_edit(prefix):
        return {
            _state_file(prefix): (_encode(_merged(_state_edits(prefix), edits)).encode(), 0o600)
        }
    merged = _merged(_activation_edits(prefix), edits)
    scripts = activation.scripts_with(prefix, merged, _encode(merged))
    return {path: (os.fsencode(text), _mode(path)) for path, text in scripts.items()}


def _merged(earlier: Iterable[VariableEdit], edits: Iterable[VariableEdit]) -> list[VariableEdit]:
    merged = list(earlier)
    for edit in edits:
        merged = [*(old for old in merged if not _replaces(edit, old)), edit]
    return merged


def _replaces(new: VariableEdit, old: VariableEdit) -> bool:
    same_entry = old.action.edits_list and new.value == old.value
    return new.name == old.name and (same_entry or not new.action.edits_list)


def _activation_edits(prefix: Path) -> list[VariableEdit]:
    path, note = activation.read_note(prefix)
    return _decode(note, path) if note else []


def _state_edits(prefix: Path) -> list[VariableEdit]:
    path = _state_file(prefix)
    return _decode(path.read_text(errors="replace"), path) if os.path.exists(path) else []


def _state_file(prefix: Path) -> Path:
    return environment_folder(prefix) / "variables.json"


def _mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644


def _encode(edits: Iterable[VariableEdit]) -> str:
    rows = [(edit.name, edit.action.value, edit.value) for edit in edits]
    return json.dumps({"format": FORMAT, "edits": rows})


def _decode(text: str, path: Path) -> list[VariableEdit]:
    try:
        stored = json.loads(text)
        require_known_format(stored["format"], FORMAT, path)
        edits = [VariableEdit(name, Action(how), value) for name, how, value in stored["edits"]]
        if flaws := [edit.flaw for edit in edits if edit.flaw]:
            raise ValueError(flaws[0])
    except (ValueError, LookupError, TypeError) as error:
        raise UnreadableRecord(f"the variables saved in {path} are damaged: remove them") from error
    return edits
