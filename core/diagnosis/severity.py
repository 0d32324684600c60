"""How a message was said: raised, only warned of, or merely quoted from source code."""

import re
from functools import lru_cache

from cudafix.core.diagnosis.match import Match
from cudafix.core.diagnosis.signatures import Kind

_LOOK_BACK = 300
_LONGEST_LOG_PREFIX = 120
_LEVEL = re.compile(
    r"""(?P<warning> Warning\b | \bwarning: | WARNING | (?<!NCCL\ )\bWARN\b
                   | \bW\d{4}\  | \[W[\d:\ ] | \bW\ \S+:\d+\] )
      | (?P<note> \bINFO\b | \bDEBUG\b | \bI\d{4}\  | \bI\ \S+:\d+\] )
      | (?P<raised> \w(?:Error|Exception):\  )
      | \b[Ee]rror\ ?: | \bERROR | \b[Ff]atal | \bFATAL | NCCL\ WARN | Traceback
      | \b[EF]\d{4}\  | \[E[\d:\ ] | \b[EF]\ \S+:\d+\]""",
    re.VERBOSE,
)
# An open string literal after a statement that prints or raises, or after a listing's line number.
_QUOTED = re.compile(
    r"""(?: (?: \braise\ [\w.]+ | \b(?:warn|warning|print|error|info) ) \( (?:\ ?\d+\ )?\ ?
          | \becho\ | \bassert\ [^"']{1,120},\  | (?:^|\ )\d{1,5}\ (?:[\w.]+\ =\ )? | \bif\ )
        [fr]? (?: "[^"]* | '[^']* ) \Z
      | \d\ \|\ \#\ ?error[^|]{0,120} \Z""",
    re.VERBOSE,
)
_STATEMENT = re.compile(r"\b(?:raise|except|class) \(?[\w.]*\Z")
_OPENS_AN_ERROR = re.compile(r"(?:error|fatal): ")
_HARD = (Kind.ERROR, Kind.SYMPTOM)
_ONLY_MENTIONED = ((Kind.GENERIC, "warning"), (Kind.ALARM, "warning"), (Kind.ALARM, "note"))
_UNNAMED = (Kind.GENERIC, Kind.ALARM, Kind.WRAPPER)


def weigh_severity(match: Match) -> None:
    """Lowers the match's kind where its line does not report a failure."""
    if not match.signature.cause and match.kind not in _UNNAMED:
        return
    lead = match.passage.lined[max(match.anchor - _LOOK_BACK, 0) : match.anchor]
    if is_quoted(lead) and not _opens_its_line(match):
        match.kind = Kind.ECHO if match.signature.cause else Kind.HARMLESS
        return
    level = _level(match, lead)
    match.raised = level == "raised"
    if match.kind in _HARD and level in ("warning", "note"):
        match.kind = Kind.WARNING
    elif (match.kind, level) in _ONLY_MENTIONED:
        match.kind = Kind.HARMLESS
    elif match.kind is Kind.ALARM and lead.endswith("\n") and _OPENS_AN_ERROR.match(match.message):
        match.kind = Kind.GENERIC


def _opens_its_line(match: Match) -> bool:
    """An exception that does is no part of the source above it, even if that was cut mid-string."""
    return match.kind is Kind.GENERIC and match.passage.lined[match.start - 1 : match.start] == "\n"


@lru_cache(maxsize=256)
def is_quoted(lead: str) -> bool:
    flat = lead[-200:].replace("\n", " ")
    return bool(_QUOTED.search(flat) or _STATEMENT.search(flat[-60:]))


def _level(match: Match, lead: str) -> str | None:
    """A line's first marker sets its level. Where line breaks are lost, the nearest one does."""
    earlier, _, line = lead.rpartition("\n")
    if earlier.endswith("Warning:"):
        line = f"Warning: {line}"
    own = match.passage.text[match.anchor : min(match.end, match.anchor + 12)]
    levels = [marker.lastgroup for marker in _LEVEL.finditer(line + own)]
    if not levels:
        return None
    if "\n" not in lead and len(line) > _LONGEST_LOG_PREFIX and levels[-1] == "note":
        return None  # Nearly every line of some logs is a note, so a near one proves nothing.
    whole_line = "\n" in lead and "Traceback" not in line
    return levels[0] if whole_line and levels[0] == "warning" else levels[-1]
