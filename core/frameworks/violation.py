"""One broken constraint of a stack."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cudafix.core.model.finding import Detail


@dataclass(frozen=True)
class Violation:
    cause: str
    title: str  # names both values
    link: str  # the part of the stack that must change
    details: Mapping[Detail, str] = field(default_factory=dict)
