"""Libraries and programs of the operating system, and the conda-forge package of each."""

from functools import cache

from cudafix.core.data.files import Row, load


class SystemPackage(Row, frozen=True):
    spec: str
    libraries: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.spec.partition(" ")[0]


class _Table(Row, frozen=True):
    format: int
    checked_on: str
    source: str
    packages: tuple[SystemPackage, ...]


@cache
def system_packages() -> tuple[SystemPackage, ...]:
    return load("system_libraries", _Table).packages
