"""The part of the disk that a step may change."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cudafix.core.changes.undo.entry import Entry, read_entry
from cudafix.core.model.snapshot import EnvironmentKind, Target
from cudafix.core.system.files import draft_of
from cudafix.core.system.folders import cache_folder, state_folder

STORE_NAME = ".cudafix-undo"

_CONDA_FOLDERS_OF_OTHERS = ("envs", "pkgs", "conda-bld")
_VENV_FOLDERS = ("bin", "etc", "include", "lib", "lib64", "man", "share", "pyvenv.cfg")
_SIGNS_OF_A_PROJECT = (".git", "pyproject.toml", "setup.py", "requirements.txt")


@dataclass(frozen=True)
class Scope:
    trees: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()  # each alone, without what is below it
    skipped: tuple[str, ...] = ()

    def scan(self) -> dict[str, Entry]:
        found = {path: entry for path in self.paths if (entry := read_entry(path))}
        for tree in self.trees:
            found.update(self._walk(tree))
        return found

    def _walk(self, tree: str) -> Iterator[tuple[str, Entry]]:
        waiting = [tree]
        while waiting:
            path = waiting.pop()
            if path in self.skipped or not (entry := read_entry(path)):
                continue
            yield path, entry
            if entry.is_folder and os.access(path, os.R_OK | os.X_OK):
                # NFS keeps a deleted file that is still open under such a name.
                names = (name for name in _names_in(path) if not name.startswith(".nfs0"))
                waiting.extend(f"{path}/{name}" for name in names)


def scope_of_files(paths: Iterable[Path]) -> Scope:
    """Files that cudafix writes itself, with their drafts and the folders made for them."""
    located = [path.parent.resolve() / path.name for path in paths]
    missing = [folder for path in located for folder in path.parents if not folder.exists()]
    return Scope(paths=_texts([*located, *map(draft_of, located), *missing]))


def scope_of_environment(target: Target, cwd: Path, also: Iterable[Path] = ()) -> Scope:
    """Wherever an installer may write for `target`. `also` are files that it edits elsewhere."""
    prefix = target.prefix.resolve()
    trees = {tree.resolve() for tree in _installer_folders(target)}
    outermost = [tree for tree in trees if not trees.intersection(tree.parents)]
    skipped = [prefix / STORE_NAME, state_folder().resolve(), cache_folder().resolve()]
    if target.kind is not EnvironmentKind.VENV:
        skipped += [prefix / name for name in _CONDA_FOLDERS_OF_OTHERS]
    edited = [each for path in also for each in (cwd / path, (cwd / path).resolve())]
    return Scope(_texts(outermost), scope_of_files(edited).paths, _texts(skipped))


def _installer_folders(target: Target) -> Iterator[Path]:
    prefix = target.prefix
    if _holds_only_the_environment(target):
        yield prefix
    elif target.kind is EnvironmentKind.VENV:
        yield from (prefix / name for name in _VENV_FOLDERS)
    for site in filter(None, (target.install_folder, *target.site_packages)):
        # Only a venv keeps installers away from the packages that it merely sees.
        if target.kind is not EnvironmentKind.VENV or site.is_relative_to(prefix):
            yield site
            if len(site.parents) > 3 and site.parents[2] != Path("/usr"):
                yield site.parents[2] / "bin"


def _holds_only_the_environment(target: Target) -> bool:
    """Not so /usr, a home folder, or a project in which someone ran `python -m venv .`."""
    if target.kind is EnvironmentKind.SYSTEM:
        return bool(re.search(r"3\.\d", target.prefix.name))  # as pyenv and uv name theirs
    in_project = any((target.prefix / name).exists() for name in _SIGNS_OF_A_PROJECT)
    return not (target.kind is EnvironmentKind.VENV and in_project)


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _texts(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(sorted(set(map(str, paths))))
