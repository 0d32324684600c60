"""Steps that put libraries on the loader's path."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from cudafix.core.installers.tool import own_folder
from cudafix.core.model.fact import known
from cudafix.core.model.plan import EditVariables, MakeLinks, Step
from cudafix.core.model.snapshot import EnvironmentKind
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.core.session.situation import Situation

LIBRARY_PATH = "LD_LIBRARY_PATH"
PLAN_ID = "set-ld-library-path"


def add_to_path(folders: Iterable[Path], action: Action) -> EditVariables:
    entries = list(dict.fromkeys(map(str, folders)))
    edits = tuple(VariableEdit(LIBRARY_PATH, action, entry) for entry in entries)
    where = "the start" if action is Action.PREPEND else "the end"
    what = entries[0] if len(entries) == 1 else f"{len(entries)} folders"
    return EditVariables(f"Add {what} to {where} of {LIBRARY_PATH}", edits)


def link_folder(situation: Situation, purpose: str) -> Path:
    """Inside the environment where that is the user's, so that emptying a cache breaks nothing."""
    target = known(situation.snapshot.target)
    is_own = target and target.kind in (EnvironmentKind.VENV, EnvironmentKind.CONDA)
    if target and is_own and target.writable and not set(str(target.prefix)) & set(":;$"):
        return target.prefix / "lib" / "cudafix" / purpose
    return own_folder(situation, "links", purpose)


def keep(situation: Situation, download: Path, name: str) -> tuple[tuple[Step, ...], Path]:
    """Where downloaded files are used from, and the step that puts them there."""
    folder = link_folder(situation, name)
    if situation.cache in folder.parents:
        return (), download
    return (MakeLinks(f"Keep them in {folder}", ((folder, download),), copies=True),), folder


def make_links(folder: Path, files: Mapping[str, Path], what: str) -> MakeLinks:
    links = tuple((folder / name, file) for name, file in files.items())
    return MakeLinks(f"Link {what}, and nothing else, into {folder}", links)
