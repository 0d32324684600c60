"""Signatures: the wordings in `wordings/*.toml`, and what a match of each one means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property
from typing import Any

from cudafix.core.data.files import read_table

_PACKAGE = "cudafix.core.diagnosis.wordings"
_NO_REAL_NUMBER = re.compile(r"\d{100}")  # and int() refuses one of thousands of digits
# Where two matches overlap, the signature that is read first wins.
FAMILIES = (
    "harmless",
    "toolchain",
    "running",
    "sources",
    "device",
    "importing",
    "installing",
    "course",
)

_ANCHOR = re.compile(r"<<(?!<)(.+?)>>")
_FRAGMENT = re.compile(r"\{(?:([a-z_]+):)?([a-z_]+)\}")
_LONG_PART = re.compile(r"(?:gap|far|word|path|folders|source_file)\}|,\d{3}\}|\\S[*+]")
REACH = 900  # how far a match may lie from its anchor
_SHORT_LEAD = 160


class Kind(str, Enum):
    ERROR = "error"  # names the cause of a failure
    SYMPTOM = "symptom"  # names it only if nothing failed earlier
    FALLBACK = "fallback"  # a failure even though the run goes on
    WARNING = "warning"  # a failure unless the run goes on
    HINT = "hint"  # counts only where it explains a later failure
    ECHO = "echo"  # a message seen in source code, as tracebacks quote it
    GUESS = "guess"  # words that suggest a cause, in an error that no signature knows
    GENERIC = "generic"  # an error with no known cause
    WRAPPER = "wrapper"  # a parent's summary of its child's failure
    TRACEBACK = "traceback"
    ALARM = "alarm"  # a word such as ERROR, and no more
    HARMLESS = "harmless"
    SUCCESS = "success"  # a package was built, installed or loaded
    FINISH = "finish"
    PROGRESS = "progress"
    FACT = "fact"  # a version or a path of the log's machine


@dataclass(frozen=True, eq=False)
class Wording:
    """A pattern in which <<literal>> is an anchor for the scanner and {name} is a fragment."""

    pattern: str
    example: str

    @cached_property
    def anchors(self) -> tuple[str, ...]:
        return tuple(anchor.lower() for anchor in _ANCHOR.findall(self.pattern))

    @cached_property
    def lead(self) -> int:
        """How far before an anchor a match can start. Searching less text is what saves time."""
        before_last_anchor = self.pattern.rpartition("<<")[0]
        return REACH if _LONG_PART.search(before_last_anchor) else _SHORT_LEAD

    @property
    def regex(self) -> re.Pattern[str]:
        return compiled(self.pattern)


@dataclass(frozen=True, eq=False)
class Signature:
    priority: int
    kind: Kind
    cause: str
    wordings: tuple[Wording, ...]
    near_miss: str
    titles: tuple[str, ...]  # the first whose fields are all known is used
    details: Mapping[str, str]
    action: str  # in place of the cause's own
    near: str  # a pattern that the text around a match must hold
    explains: str  # a pattern for the later errors that this one accounts for
    rule: str  # the function in `rules` that decides what a match means
    vague: bool  # any more exact line of the same cause is the better root
    of_build: bool  # a wrapper around a build, which the GPU's state cannot explain


def signatures() -> tuple[Signature, ...]:
    return _read(*FAMILIES)


def fact_signatures() -> tuple[Signature, ...]:
    return _read("facts")


def ending_signatures() -> tuple[Signature, ...]:
    return _read("ending")


def guess_signatures() -> tuple[Signature, ...]:
    return _read("guesses")


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use: a log needs only a few of the hundreds of patterns."""
    literal = _ANCHOR.sub(lambda anchor: re.escape(anchor[1]), pattern)
    return re.compile(_expand(literal), re.IGNORECASE)


def _expand(pattern: str) -> str:
    def fragment(use: re.Match[str]) -> str:
        # Its spaces count, even where it is used inside a verbose pattern.
        field, body = use[1], f"(?-x:{_expand(_fragments()[use[2]])})"
        return f"(?P<{field}>{body})" if field else body

    return _FRAGMENT.sub(fragment, pattern)


@cache
def _fragments() -> dict[str, str]:
    return dict(read_table(_PACKAGE, "fragments.toml")["fragment"])


@cache
def _read(*families: str) -> tuple[Signature, ...]:
    rows = [row for name in families for row in read_table(_PACKAGE, f"{name}.toml")["signature"]]
    return tuple(_signature(priority, row) for priority, row in enumerate(rows))


def _signature(priority: int, row: Mapping[str, Any]) -> Signature:
    return Signature(
        priority=priority,
        kind=Kind(row.get("kind", "error")),
        cause=row.get("cause", ""),
        wordings=tuple(Wording(pattern, example) for pattern, example in row["wordings"]),
        near_miss=row["near_miss"],
        titles=tuple(row.get("titles", ())),
        details=row.get("details", {}),
        action=row.get("action", ""),
        near=row.get("near", ""),
        explains=row.get("explains", ""),
        rule=row.get("rule", ""),
        vague=row.get("vague", False),
        of_build=row.get("of_build", False),
    )


def captured(match: re.Match[str]) -> dict[str, str]:
    """The named parts of a match that hold something believable."""
    parts = match.groupdict().items()
    return {name: text for name, text in parts if text and not _NO_REAL_NUMBER.search(text)}
