"""GPU generations, and which compiled code runs on each."""

import re
from collections.abc import Iterable
from functools import cache

from packaging.version import Version

from cudafix.core.data.files import Row, Table, load


class Generation(Row, frozen=True):
    capability: int
    architecture: str
    names: tuple[str, ...]
    first_cuda: Version | None = None
    last_cuda: Version | None = None  # None while it is still supported
    last_driver: int | None = None
    integrated: bool = False  # a Jetson


class _Gpus(Table, frozen=True):
    generations: tuple[Generation, ...]
    pci_spans: tuple[tuple[int, int, int], ...]


@cache
def _table() -> _Gpus:
    return load("gpus", _Gpus)


def generations() -> tuple[Generation, ...]:
    return _table().generations


@cache
def generation(capability: int) -> Generation | None:
    return next((each for each in generations() if each.capability == capability), None)


def capability_of_name(name: str) -> int | None:
    """Whole words only, and the longest name wins: A10, A100 and RTX A1000 all differ."""
    words = _words(name)
    matches = [
        (len(product), each.capability)
        for each in generations()
        for product in each.names
        if _words(product) in words
    ]
    return max(matches)[1] if matches else None


def capability_of_pci_id(device_id: int) -> int | None:
    spans = _table().pci_spans
    return next((found for first, last, found in spans if first <= device_id <= last), None)


def runs_on(capability: int, archs: Iterable[int], ptx: Iterable[int] = ()) -> bool:
    """Native code runs on later minors of its own major, and PTX on anything newer."""
    return any(_native_code_runs(arch, capability) for arch in archs) or any(
        arch <= capability for arch in ptx
    )


def dotted(capability: int) -> str:
    return f"{capability // 10}.{capability % 10}"


@cache
def _native_code_runs(arch: int, capability: int) -> bool:
    if _is_integrated(arch) or _is_integrated(capability):
        return arch == capability
    return arch // 10 == capability // 10 and arch <= capability


def _is_integrated(capability: int) -> bool:
    found = generation(capability)
    return found is not None and found.integrated


def _words(name: str) -> str:
    return f" {' '.join(re.findall('[a-z0-9]+', name.lower()))} "
