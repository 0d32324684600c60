"""Signatures: patterns of what tools print, and what a match of each one means."""

import re
from enum import Enum
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

import msgspec
import tomli

T = TypeVar("T")

_FOLDER = Path(__file__).with_name("patterns")
_NO_REAL_NUMBER = re.compile(r"\d{100}")  # and int() refuses one of thousands of digits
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
    BROAD = "broad"  # names the cause of a leading error that no exact signature knows
    GUESS = "guess"  # like a broad one, but its words only suggest the cause
    GENERIC = "generic"  # an error with no known cause
    WRAPPER = "wrapper"  # a parent's summary of its child's failure
    TRACEBACK = "traceback"
    ALARM = "alarm"  # a word such as ERROR, and no more
    HARMLESS = "harmless"
    SUCCESS = "success"  # a package was built, installed or loaded
    FINISH = "finish"
    PROGRESS = "progress"
    FACT = "fact"  # a version or a path of the log's machine


class Pattern(msgspec.Struct, array_like=True, forbid_unknown_fields=True, eq=False, dict=True):
    """A regular expression in which <<literal>> is an anchor and {name} is a fragment."""

    text: str
    example: str

    @cached_property
    def anchors(self) -> tuple[str, ...]:
        return tuple(anchor.lower() for anchor in _ANCHOR.findall(self.text))

    @cached_property
    def lead(self) -> int:
        """How far before an anchor a match can start. Searching less text is what saves time."""
        before_last_anchor = self.text.rpartition("<<")[0]
        return REACH if _LONG_PART.search(before_last_anchor) else _SHORT_LEAD

    @property
    def regex(self) -> re.Pattern[str]:
        return compiled(self.text)


class Signature(msgspec.Struct, forbid_unknown_fields=True, eq=False):
    patterns: tuple[Pattern, ...]
    near_miss: str
    kind: Kind = Kind.ERROR
    cause: str = ""  # filled in from the name of its file
    priority: int = 0  # where two matches overlap, the higher one wins; a vague one is last
    titles: tuple[str, ...] = ()  # the first whose fields are all known is used
    details: dict[str, str] = {}
    action: str = ""  # in place of the cause's own
    near: str = ""  # a pattern that the text around a match must hold
    explains: str = ""  # a pattern for the later errors that this one accounts for
    rule: str = ""  # the function in the cause's module that decides what a match means
    vague: bool = False  # any more exact line of the same cause is the better root
    fatal: bool = False  # only a process that is dying prints it
    alone: bool = False  # it counts only as a whole line
    of_build: bool = False  # a wrapper around a build, which the GPU's state cannot explain


class _Family(msgspec.Struct, forbid_unknown_fields=True):
    signature: tuple[Signature, ...]


def read_validated(path: Path, shape: type[T], **implied: object) -> T:
    """An unknown key or a wrong type is refused, with the file's name."""
    try:
        return msgspec.convert(tomli.loads(path.read_text(encoding="utf-8")) | implied, shape)
    except (msgspec.ValidationError, tomli.TOMLDecodeError) as error:
        raise ValueError(f"{path}: {error}") from None


@cache
def family(name: str) -> tuple[Signature, ...]:
    """The signatures in `patterns/NAME.toml`, which name no cause."""
    return read_validated(_FOLDER / f"{name}.toml", _Family).signature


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
    return read_validated(_FOLDER / "fragments.toml", dict[str, str])


def captured(found: re.Match[str]) -> dict[str, str]:
    """The named parts of a match that hold something believable."""
    parts = found.groupdict().items()
    return {name: text for name, text in parts if text and not _NO_REAL_NUMBER.search(text)}
