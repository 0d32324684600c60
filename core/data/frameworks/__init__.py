"""What each framework publishes: one table a framework."""

from functools import cache

from packaging.specifiers import SpecifierSet

from cudafix.core.data.files import Row, load


class CudaBuild(Row, frozen=True):
    """A run of releases on PyPI that need the same CUDA libraries."""

    cuda: int
    package: str
    releases: SpecifierSet = SpecifierSet()
    extra: str = ""  # of `package`; it brings the parts and NVIDIA's wheels
    parts: tuple[str, ...] = ()  # distributions that only this CUDA has
    libraries: tuple[str, ...] = ()  # it cannot use a GPU without these


class FrameworkTable(Row, frozen=True):
    title: str
    source: str
    modules: tuple[str, ...]  # the first is the one that people import
    packages: tuple[str, ...]  # any of these is the framework; of two, the earlier counts
    cpu_packages: tuple[str, ...] = ()
    selectors: tuple[str, ...] = ()  # empty distributions that only pull in one build
    source_only: bool = False  # its package runs a setup.py, so people install it themselves
    also_for_cpu: bool = False  # its usual wheel has CUDA code, whether people want it or not
    processors: tuple[str, ...] = ("x86_64",)  # that PyPI has CUDA builds for
    words: tuple[str, ...] = ()  # that only its messages use, besides its modules' names
    parts: tuple[str, ...] = ()  # other distributions of its own
    binaries: tuple[str, ...] = ()  # patterns below site-packages; their needs tell its CUDA
    builds: tuple[CudaBuild, ...] = ()  # oldest first
    loads: str = ""  # a program that passes on a CUDA build, with or without a GPU
    runs: str = ""  # what follows it to compute on the GPU


@cache
def framework_table(name: str) -> FrameworkTable:
    return load(name.replace("-", "_"), FrameworkTable, __name__)
