"""Copies of missing libraries that are already on this machine, with those they need in turn."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cudafix.core import data
from cudafix.core.loader import names
from cudafix.core.loader.elf import Elf, read_elf
from cudafix.core.loader.search import Route
from cudafix.core.machine.libraries.folders import Owner, Shelf
from cudafix.core.machine.libraries.missing import Want, likely_majors
from cudafix.core.machine.libraries.survey import LibrarySurvey
from cudafix.core.model.fact import known
from cudafix.core.model.variables import Action, VariableEdit

_AFTER_LIBRARY_PATH = (Route.RUNPATH, Route.CACHE, Route.DEFAULT)
_OPENED_BY_CUDNN = ("libcublasLt", "libnvrtc")  # by name, when it first needs them


@dataclass(frozen=True)
class Item:
    name: str  # what the loader asks for
    file: str  # its name on the shelf: the same, or with the version that `name` leaves out
    shelf: Shelf

    def links(self) -> dict[str, Path]:
        """With the rest of its family, which it opens from its own folder as it runs."""
        relatives = (n for n in self.shelf.names if names.family(n) == names.family(self.name))
        linked = {name: self.shelf.folder / name for name in sorted(relatives)}
        return {**linked, self.name: self.shelf.folder / self.file}


@dataclass(frozen=True)
class Supply:
    items: tuple[Item, ...]  # the wanted libraries first

    @property
    def farthest(self) -> Shelf:
        owners = list(Owner)
        return max((item.shelf for item in self.items), key=lambda s: owners.index(s.owner))


def supplies(survey: LibrarySurvey, want: Want) -> tuple[Supply, ...]:
    """Nearest first. Each is from this environment and at most one other place, for one CUDA."""
    roots = dict.fromkeys(shelf.root for shelf in survey.shelves)
    found = []
    for root in roots:
        shelves = [*survey.own_shelves, *(each for each in survey.shelves if each.root == root)]
        majors = likely_majors(want, survey.snapshot)
        attempts = (_gather(survey, want, major, shelves) for major in majors)
        supply = next(filter(None, attempts), None)
        if supply and supply not in found and _suits_torch(survey, want, supply):
            found.append(supply)
    return tuple(found)


def is_safe_to_add(survey: LibrarySurvey, shelf: Shelf) -> bool:
    """LD_LIBRARY_PATH reaches every program: conda's lib would also replace libssl or libtinfo."""
    if not all(map(names.is_nvidia_library, shelf.names)):
        return False
    if any(mark in str(shelf.folder) for mark in ":;$"):  # the loader has no way to quote them
        return False
    others = (own for own in survey.own_shelves if own != shelf)
    return not any(own.names & shelf.names for own in others) and not any(
        _would_hide(survey, name, shelf.folder / name) for name in shelf.names
    )


def _gather(
    survey: LibrarySurvey, want: Want, major: int, shelves: Sequence[Shelf]
) -> Supply | None:
    shelves = [shelf for shelf in shelves if not shelf.cuda_majors or major in shelf.cuda_majors]
    items: dict[str, Item] = {}
    queue = [(name, True) for name in want.libraries]
    for name, required in queue:
        if name in items or (name not in want.libraries and _is_found(survey, want, name)):
            continue
        item, elf = next(_copies(name, shelves), (None, None))
        if item and elf:
            items[name] = item
            queue += [(each, True) for each in elf.needed if names.is_vendor_library(each)]
            queue += [(each, False) for each in _opened_later(name, major)]
        elif required:
            return None
    return Supply(tuple(items.values()))


def _copies(name: str, shelves: Sequence[Shelf]) -> Iterator[tuple[Item, Elf]]:
    for shelf in shelves:
        versioned = (n for n in shelf.names if name.endswith(".so") and n.startswith(f"{name}."))
        for file in [name] if name in shelf.names else sorted(versioned, key=len):
            elf = known(read_elf(shelf.folder / file))
            if elf and _is_really(elf, name):
                yield Item(file[: len(name)], file, shelf), elf


def _is_really(elf: Elf, name: str) -> bool:
    """People link one major's name to another's library, and such a copy must not spread."""
    shorter, longer = sorted((elf.soname or name, name), key=len)
    return f"{longer}.".startswith(f"{shorter}.")


def _opened_later(name: str, major: int) -> list[str]:
    stems = _OPENED_BY_CUDNN if names.family(name) == "cudnn" else ()
    return [soname for stem in stems if (soname := data.soname(stem, major))]


def _is_found(survey: LibrarySurvey, want: Want, name: str) -> bool:
    if want.by_torch and any(each.elf.soname == name for each in survey.torch.libraries):
        return True
    program = survey.python(with_torch=want.beside_torch)
    if program is None:
        return False
    return bool(program.named(name)) or any(program.order.copies(name, program.order.program))


def _suits_torch(survey: LibrarySurvey, want: Want, supply: Supply) -> bool:
    links = {name: file for item in supply.items for name, file in item.links().items()}
    if any(_would_hide(survey, name, file) for name, file in links.items()):
        return False
    if not want.by_torch:
        return True
    folders = (str(item.shelf.folder) for item in supply.items)
    edits = [VariableEdit("LD_LIBRARY_PATH", Action.APPEND, folder) for folder in folders]
    return not survey.under(edits).torch_import.failures


def _would_hide(survey: LibrarySurvey, name: str, file: Path) -> bool:
    return any(
        library.name == name
        and library.found.route in _AFTER_LIBRARY_PATH
        and os.path.realpath(library.found.file) != os.path.realpath(file)
        for library in survey.torch.libraries
    )
