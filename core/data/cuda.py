"""CUDA releases, and the components that a toolkit is made of."""

import re
from collections.abc import Iterable
from functools import cache

from packaging.version import Version

from cudafix.core.data.files import Row, Table, load
from cudafix.core.model.fact import Absent, Fact, Unknown

_SHARED_FOLDER_FROM = 13


class CudaRelease(Row, frozen=True):
    version: Version  # major.minor
    driver: str
    gcc_max: int
    archs: tuple[int, ...]
    gcc_min: int | None = None
    clang_max: int | None = None
    wheel_release: str = ""  # of the cuda-toolkit package; empty where there is none

    @property
    def driver_branch(self) -> int:
        return int(self.driver.partition(".")[0])


class Component(Row, frozen=True):
    name: str
    wheel_stem: str
    old_wheel_stem: str = ""
    old_folder: str = ""
    always_suffixed: bool = False
    headers: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # as libcublas
    extra: str = ""  # of the cuda-toolkit package
    conda: str = ""
    apt: str = ""  # in NVIDIA's repository, with {major} and {minor} to fill in
    debian: str = ""

    def wheel(self, major: int) -> str:
        if self._shares_folder(major):
            return self.wheel_stem
        return f"{self.old_wheel_stem or self.wheel_stem}-cu{major}"

    def folder(self, major: int) -> str:
        """Where the wheel puts include/ and lib/, below site-packages."""
        below = f"cu{major}" if self._shares_folder(major) else self.old_folder or self.name
        return f"nvidia/{below}"

    def _shares_folder(self, major: int) -> bool:
        return major >= _SHARED_FOLDER_FROM and not self.always_suffixed


class _GlibcFloor(Row, frozen=True):
    glibc: Version
    cuda: Version


class _Cuda(Table, frozen=True):
    releases: tuple[CudaRelease, ...]
    glibc_floors: tuple[_GlibcFloor, ...]
    components: tuple[Component, ...]
    sonames: dict[str, tuple[str, ...]]


@cache
def _table() -> _Cuda:
    return load("cuda", _Cuda)


def cuda_releases() -> tuple[CudaRelease, ...]:
    """Oldest first."""
    return _table().releases


def cuda_release(version: Version) -> CudaRelease | None:
    wanted = (version.major, version.minor)
    return next((each for each in cuda_releases() if each.version.release == wanted), None)


def cuda_of_driver(driver: str) -> Version | None:
    """The newest known CUDA that a driver such as 535.54.03, or 535, fully supports."""
    branch = driver.partition(".")[0]
    if not branch.isdecimal():
        return None
    supported = [each.version for each in cuda_releases() if each.driver_branch <= int(branch)]
    return max(supported, default=None)


def minimum_driver(cuda: Version) -> int | None:
    """The oldest branch that runs `cuda`: any driver of a major runs all of its minors."""
    first = cuda_release(Version(f"{cuda.major}.0"))
    return first.driver_branch if first else None


def minimum_cuda_for_glibc(glibc: Version) -> Version | None:
    return max((row.cuda for row in _table().glibc_floors if glibc >= row.glibc), default=None)


def components() -> tuple[Component, ...]:
    return _table().components


def component_of_header(header: str) -> Component | None:
    """A listed header, or another in a listed one's folder: thrust/sort.h is cccl's."""
    top = header.partition("/")[0]
    for component in components():
        if any(listed.partition("/")[0] == top for listed in component.headers):
            return component
    return None


def component_of_library(library: str) -> Component | None:
    """Takes libcublas.so.12, libcublas, cublas, or a part such as libcudnn_ops.so.9."""
    stem = "lib" + library.partition(".")[0].removeprefix("lib")
    for component in components():
        if any(stem == name or stem.startswith(f"{name}_") for name in component.libraries):
            return component
    return None


def cuda_majors_of_soname(name: str) -> tuple[int, ...]:
    return tuple(int(major) for major, names in _table().sonames.items() if name in names)


def cuda_major_of(needed: Iterable[str]) -> Fact[int]:
    """Many sonames serve two majors, and auditwheel adds a hash: libcudart-1a2b3c4d.so.12."""
    plain = (re.sub(r"[-.][0-9a-f]{8}(?=\.so)", "", name) for name in needed)
    candidates = [set(majors) for name in plain if (majors := cuda_majors_of_soname(name))]
    if not candidates:
        return Absent("it links to no CUDA library")
    fitting = set.intersection(*candidates)
    return fitting.pop() if len(fitting) == 1 else Unknown("its libraries fit more than one CUDA")


def soname(library: str, major: int) -> str | None:
    names = _table().sonames.get(str(major), ())
    return next((name for name in names if name.startswith(f"{library}.so")), None)
