"""Whose code a file or a module is: an installed package's, Python's own, or the user's."""

import os
import re
import sys
from collections.abc import Collection
from itertools import pairwise, takewhile
from pathlib import Path

from cudafix.core.frameworks.registry import stack_names
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Argv
from cudafix.core.model.snapshot import Package, Snapshot
from cudafix.core.packages.files import owners_of_module, recorded_files, top_level_modules
from cudafix.core.packages.requirements import dependents, mentioned_by
from cudafix.core.search.tracebacks import Frame
from cudafix.core.system.reading import read_bytes

_SITE = re.compile(r".*/(?:site|dist)-packages/")
_PYTHONS_OWN = re.compile(r"^<frozen |/lib(?:64)?/python3\.\d+t?/")
_NOT_A_LIBRARY = re.compile(r"_.*|tests?|docs?|examples?|scripts?|setup|benchmarks?|tools|conftest")


class Modules:
    """An editable package counts as the user's own code."""

    def __init__(self, snapshot: Snapshot, command: Argv = (), cwd: Path = Path()) -> None:
        self.command, self._cwd = command, cwd
        self._packages = [each for each in snapshot.packages.values() if not each.editable]
        self._by_top: dict[str, list[Package]] = {}
        target = known(snapshot.target)
        self._roots = target.import_path if target else ()

    def owner(self, module: str) -> str:
        """The distribution of the module or of its nearest parent; empty if there is none."""
        top = module.partition(".")[0]
        if top not in self._by_top:
            is_foreign = top.isidentifier() and top not in sys.stdlib_module_names
            self._by_top[top] = owners_of_module(self._packages, top) if is_foreign else []
        owners = self._by_top[top]
        if len(owners) > 1:
            owners = owners_of_module(owners, module)
        # Where a plug-in adds to another's folder, the one that made the folder has more of it.
        return max(owners, key=_size).name if owners else ""

    def path_of(self, frame: Frame) -> str:
        """Where the frame's file is in a wheel; empty for a file that is in none."""
        if site := _SITE.match(frame.file):
            return frame.file[site.end() :]
        file = Path(frame.file)
        paths = (file.relative_to(root) for root in self._roots if file.is_relative_to(root))
        return next((str(path) for path in paths if self.owner(module_at(str(path)))), "")

    def owner_of(self, frame: Frame) -> str:
        return self.owner(module_at(self.path_of(frame)))

    def is_users(self, frame: Frame) -> bool:
        is_elsewhere = self.path_of(frame) or _PYTHONS_OWN.search(frame.file)
        return not is_elsewhere and frame.file.rpartition(".")[2] not in ("pyx", "pxd", "pxi")

    def source_of(self, frame: Frame) -> bytes:
        """Of a frame of the user's: a file, or what follows -c."""
        if frame.file != "<string>":
            return read_bytes(self._cwd / frame.file)
        given = (code for option, code in pairwise(self.command) if option == "-c")
        return os.fsencode(next(given, ""))

    def imported_by(self, frame: Frame) -> list[str]:
        """The installed packages that the user's code at this frame imports."""
        names = re.findall(rb"\b(?:from|import) +([A-Za-z_]\w*)", self.source_of(frame))
        return list(filter(None, (self.owner(name.decode()) for name in dict.fromkeys(names))))

    def defining(self, package: Package, name: str) -> str:
        """The module of an installed package in which a class or function of this name is."""
        pattern = re.compile(rb"^(?:class|def) %s\b" % re.escape(name.encode()), re.MULTILINE)
        site = package.metadata_folder.parent
        paths = (row.name for row in recorded_files(package.metadata_folder, ".py,"))
        for path in paths:
            source = read_bytes(site / path)
            if b" " + name.encode() in source and pattern.search(source):
                return module_at(path)
        return ""


def module_at(path: str) -> str:
    """torch/nn/__init__.py is torch.nn."""
    folder, _, file = path.rpartition("/")
    dotted = f"{folder.replace('/', '.')}.{file.partition('.')[0]}"
    return dotted.strip(".").removesuffix(".__init__")


def main_modules(package: Package) -> list[str]:
    """What someone who installed the package would import."""
    names = sorted(n for n in top_level_modules(package) if not _NOT_A_LIBRARY.fullmatch(n))
    own = [name for name in names if name.lower() == package.name.replace("-", "_")]
    return own or names[:3]


def neighbours_of(snapshot: Snapshot, moved: Collection[str]) -> dict[str, str]:
    """The modules that moving these packages could break, each with its package."""
    optional = (asker for name in moved for asker in mentioned_by(snapshot, name))
    names = dict.fromkeys([*sorted(moved), *dependents(snapshot, moved), *optional])
    packages = (snapshot.packages[name] for name in names if name in snapshot.packages)
    return {module: each.name for each in packages for module in main_modules(each)}


def held_in(snapshot: Snapshot) -> frozenset[str]:
    """The GPU stack, and whatever an index's release of the same name could not replace."""
    target = known(snapshot.target)
    ahead = (
        set(takewhile(lambda f: f != target.install_folder, target.import_path)) if target else ()
    )
    own = (
        each.name
        for each in snapshot.packages.values()
        if each.source or each.version.local or each.metadata_folder.parent in ahead
    )
    return stack_names(snapshot).union(own)


def _size(package: Package) -> int:
    record = package.metadata_folder / "RECORD"
    return os.path.getsize(record) if os.path.isfile(record) else 0
