"""The ways in which loading a library fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from cudafix.core.loader.search import Candidate, Loaded
from cudafix.core.loader.symbols import Symbol


@dataclass(frozen=True)
class MissingLibrary:
    needed_by: Loaded
    name: str


@dataclass(frozen=True)
class DamagedLibrary:
    """The search stops at a damaged file, though an intact copy may come later."""

    needed_by: Loaded
    name: str
    found: Candidate
    reason: str


@dataclass(frozen=True)
class MissingVersion:
    needed_by: Loaded
    version: str
    provider: Loaded


@dataclass(frozen=True)
class MissingSymbol:
    needed_by: Loaded
    symbol: Symbol


Failure: TypeAlias = MissingLibrary | DamagedLibrary | MissingVersion | MissingSymbol


@dataclass(frozen=True)
class Attempt:
    """One dlopen. The real loader stops at the first failure; this goes on to list the others."""

    libraries: tuple[Loaded, ...] = ()  # the opened file and all that it needs, in search order
    failures: tuple[Failure, ...] = ()

    @property
    def missing(self) -> tuple[str, ...]:
        names = (failure.name for failure in self.failures if isinstance(failure, MissingLibrary))
        return tuple(dict.fromkeys(names))


def joined(attempts: Sequence[Attempt]) -> Attempt:
    libraries = (library for attempt in attempts for library in attempt.libraries)
    failures = (failure for attempt in attempts for failure in attempt.failures)
    return Attempt(tuple(dict.fromkeys(libraries)), tuple(failures))
