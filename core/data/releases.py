"""What package metadata says about each published release of torch and of what is tied to it."""

from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudafix.core.data.files import Row, load


class TorchRow(Row, frozen=True):
    version: Version
    pythons: tuple[str, ...]  # as 3.13, and 3.13t for free-threaded
    torchvision: Version
    torchaudio: Version
    no_torchvision_for: tuple[str, ...] = ()
    triton: str = ""  # a specifier
    cuda_toolkit: str = ""  # the cuda-toolkit release that the default build pins


class BitsandbytesWheel(Row, frozen=True, rename={"digits": "cuda"}):
    version: Version
    digits: tuple[int, ...]  # 128 stands for libbitsandbytes_cuda128.so
    torch: SpecifierSet = SpecifierSet()
    python: SpecifierSet = SpecifierSet()

    @property
    def cuda(self) -> tuple[Version, ...]:
        return tuple(Version(f"{each // 10}.{each % 10}") for each in self.digits)


class TorchBoundWheel(Row, frozen=True):
    version: Version
    torch: SpecifierSet
    built_for: Version | None = None  # as 2.5.1+cu121; unless stated, PyPI's build of `torch`
    kernels_in: str = ""  # another package, which PyPI has only as an empty placeholder


class _Releases(Row, frozen=True):
    format: int
    checked_on: str
    source: str
    torch: tuple[TorchRow, ...]
    bitsandbytes: tuple[BitsandbytesWheel, ...]
    bound: dict[str, tuple[TorchBoundWheel, ...]]


@cache
def releases() -> _Releases:
    """Each list is oldest first."""
    return load("releases", _Releases)


def checked_on() -> str:
    """The day up to which releases are known, as 2026-12-25."""
    return releases().checked_on


def bitsandbytes_wheels() -> tuple[BitsandbytesWheel, ...]:
    return releases().bitsandbytes


def torch_bound_wheels(name: str) -> tuple[TorchBoundWheel, ...]:
    return releases().bound[name]
