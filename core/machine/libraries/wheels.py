"""NVIDIA's wheels: what each should hold, what is there instead, and which of them torch wants."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cudafix.core.model.snapshot import Package, Snapshot
from cudafix.core.system.reading import read_text

_LIBRARY_ROW = re.compile(r"^(nvidia/\w+/lib/lib[\w.+-]+\.so[\d.]*),[^,]*,(\d+)\r?$", re.MULTILINE)
_EXTRA = re.compile(r"""extra *== *["']([\w.-]+)""")


@dataclass(frozen=True)
class NvidiaWheel:
    package: Package
    recorded: Mapping[Path, int]  # its libraries, with their sizes when it was installed
    present: Mapping[Path, int]  # those that exist, with their sizes now

    @property
    def name(self) -> str:
        return self.package.name

    @property
    def missing(self) -> tuple[Path, ...]:
        return tuple(path for path in self.recorded if path not in self.present)

    @property
    def altered(self) -> tuple[Path, ...]:
        return tuple(path for path, size in self.present.items() if size != self.recorded[path])

    def shares_files_with(self, other: "NvidiaWheel") -> bool:
        return other is not self and not self.recorded.keys().isdisjoint(other.recorded)

    def overwritten_by(self, other: "NvidiaWheel") -> bool:
        return any(other.recorded.get(path) == self.present[path] for path in self.altered)


def nvidia_wheels(packages: Mapping[str, Package]) -> tuple[NvidiaWheel, ...]:
    wheels = (_read_wheel(each) for name, each in packages.items() if name.startswith("nvidia-"))
    return tuple(wheel for wheel in wheels if wheel.recorded)


def _read_wheel(package: Package) -> NvidiaWheel:
    rows = _LIBRARY_ROW.findall(read_text(package.metadata_folder / "RECORD"))
    recorded = {package.metadata_folder.parent / path: int(size) for path, size in rows}
    present = {path: os.path.getsize(path) for path in recorded if os.path.isfile(path)}
    return NvidiaWheel(package, recorded, present)


def wheels_wanted_by_torch(snapshot: Snapshot) -> dict[str, Requirement]:
    """By name. From 2.11 torch names most of them through the extras of cuda-toolkit."""
    direct = {each.name: each for each in _requirements(snapshot, "torch")}
    extras = sorted(direct["cuda-toolkit"].extras) if "cuda-toolkit" in direct else []
    indirect = {each.name: each for each in _requirements(snapshot, "cuda-toolkit", extras)}
    prefixes = ("nvidia-",) if indirect else ("nvidia-", "cuda-toolkit")
    return {name: each for name, each in (indirect | direct).items() if name.startswith(prefixes)}


def dependents(snapshot: Snapshot, name: str) -> tuple[str, ...]:
    """The installed packages that ask for `name`, if only in an extra."""
    mention = re.compile(name.replace("-", "[-_.]") + r"(?![\w.-])", re.IGNORECASE)
    packages = (each for each in snapshot.packages.values() if each.name != "cuda-toolkit")
    return tuple(each.name for each in packages if any(map(mention.match, each.requires)))


def _requirements(
    snapshot: Snapshot, name: str, extras: Sequence[str] = ("",)
) -> Iterator[Requirement]:
    """Those that apply on this machine, with canonical names and without their markers."""
    package = snapshot.packages.get(name)
    for text in package.requires if package else ():
        # Parsing all of cuda-toolkit's lines would take a tenth of a whole check.
        extra = stated[1] if (stated := _EXTRA.search(text)) else ""
        if extra not in extras or not text.lower().startswith(("nvidia", "cuda")):
            continue
        try:
            requirement = Requirement(text)
            marker, requirement.marker = requirement.marker, None
            applies = not marker or marker.evaluate({"extra": extra})
        except ValueError:
            continue
        requirement.name = canonicalize_name(requirement.name)
        if applies and not requirement.url:
            yield requirement
