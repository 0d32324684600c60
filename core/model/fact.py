"""A fact is a known value, is known to be absent, or is unknown for a stated reason."""

from dataclasses import dataclass
from typing import TypeAlias, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Absent:
    reason: str = ""


@dataclass(frozen=True)
class Unknown:
    reason: str


Fact: TypeAlias = T | Absent | Unknown

NOT_PROBED = Unknown("not probed")


def known(fact: Fact[T]) -> T | None:
    """The value, for callers to whom absent and unknown mean the same."""
    return None if isinstance(fact, Absent | Unknown) else fact


def is_absent(fact: Fact[object]) -> bool | None:
    """None where that is unknown."""
    return None if isinstance(fact, Unknown) else isinstance(fact, Absent)
