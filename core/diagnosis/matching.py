"""Finding the matches in logs."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from cudafix.core.diagnosis.causes import signatures
from cudafix.core.diagnosis.match import Match
from cudafix.core.diagnosis.severity import weigh_severity
from cudafix.core.diagnosis.signatures import (
    REACH,
    Kind,
    Pattern,
    Signature,
    captured,
    compiled,
)
from cudafix.core.logs.passage import Hit, Passage
from cudafix.core.logs.scan import Scanner
from cudafix.core.model.events import Emit
from cudafix.core.model.outcome import LogFile

_KEPT_AT_EACH_END = 100
_LONGEST_LINE = 200
_UNNAMED = (Kind.GENERIC, Kind.ALARM)
# What may stand between "ERROR" and the summary that it introduces.
_FILLER = re.compile(r"\W*(?:\w*error\W*)?", re.IGNORECASE)


def find_matches(logs: Sequence[LogFile], emit: Emit) -> list[Match]:
    """In the order of the logs, and of their lines."""
    return [
        match
        for index, log in enumerate(logs)
        for passage in _scanner().passages(log.path, emit)
        for match in _matches_in(passage, index)
    ]


@cache
def _scanner() -> Scanner:
    return Scanner(_by_anchor())


@cache
def _order() -> dict[Signature, int]:
    return {signature: place for place, signature in enumerate(signatures())}


@cache
def _by_anchor() -> dict[str, list[tuple[Signature, Pattern]]]:
    index = defaultdict(list)
    for signature in signatures():
        for pattern in signature.patterns:
            for anchor in set(pattern.anchors):
                index[anchor].append((signature, pattern))
    return index


def _matches_in(passage: Passage, log: int) -> list[Match]:
    hits_of: dict[tuple[Signature, Pattern], list[Hit]] = defaultdict(list)
    for hit in passage.hits:
        for candidate in _by_anchor()[hit.anchor]:
            hits_of[candidate].append(hit)
    matched = [
        match
        for (signature, pattern), hits in hits_of.items()
        for match in _both_ends(list(_matches_of(signature, pattern, hits, passage, log)))
        if not signature.near or compiled(signature.near).search(match.context)
        if not signature.alone or _stands_alone(match)
    ]
    matches = _without_overlaps(matched, len(passage.text))
    for match in matches:
        weigh_severity(match)
    return _without_introductions(matches)


def _matches_of(
    signature: Signature, pattern: Pattern, hits: Sequence[Hit], passage: Passage, log: int
) -> Iterator[Match]:
    for group in _groups(hits):
        starts = [hit.start for hit in group]
        window = max(starts[0] - pattern.lead, 0), group[-1].end + REACH
        for found in pattern.regex.finditer(passage.text, *window):
            inside = group[bisect_left(starts, found.start()) : bisect_left(starts, found.end())]
            if inside:
                fields = captured(found)
                repeats = max(hit.repeats for hit in inside)
                span = found.start(), inside[0].start, found.end()
                yield Match(
                    signature, pattern, signature.kind, fields, log, passage, *span, repeats
                )


def _stands_alone(match: Match) -> bool:
    start, end = match.passage.line_span(match.start)
    breaks_are_lost = "\n" not in match.passage.lined and match.start > _LONGEST_LINE
    return match.end == end and (match.start == start or breaks_are_lost)


def _both_ends(matches: list[Match]) -> list[Match]:
    """Of a flood of one pattern, the middle is only counted."""
    if len(matches) <= 2 * _KEPT_AT_EACH_END:
        return matches
    middle = matches[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
    matches[_KEPT_AT_EACH_END - 1].repeats += sum(match.repeats for match in middle)
    return matches[:_KEPT_AT_EACH_END] + matches[-_KEPT_AT_EACH_END:]


def _groups(hits: Sequence[Hit]) -> list[list[Hit]]:
    """Close hits share one search. Its length is bounded, so no pattern can take quadratic time."""
    groups: list[list[Hit]] = []
    for hit in hits:
        if not groups or hit.start - groups[-1][0].start > REACH:
            groups.append([])
        groups[-1].append(hit)
    return groups


def _without_overlaps(matches: Sequence[Match], length: int) -> list[Match]:
    """A match gives way when a signature that is read earlier has matched over its anchor."""
    claimed = bytearray(length)
    kept = []
    for match in sorted(matches, key=_precedence):
        if not claimed[match.anchor]:
            claimed[match.start : match.end] = b"\1" * (match.end - match.start)
            kept.append(match)
    return sorted(kept, key=lambda match: match.anchor)


def _precedence(match: Match) -> tuple[int, int, int]:
    """Within one signature, the match that says more wins."""
    return _order()[match.signature], -len(match.fields), match.start - match.end


def _without_introductions(matches: Sequence[Match]) -> list[Match]:
    """An exception's name is no match of its own when the message after it is recognised."""
    return [
        match
        for index, match in enumerate(matches)
        if match.signature.kind not in _UNNAMED
        or not any(_introduces(match, later) for later in matches[index + 1 : index + 4])
    ]


def _introduces(match: Match, later: Match) -> bool:
    if later.start >= match.message_end:
        return False
    if later.signature.cause or match.signature.kind is Kind.ALARM:
        return later.kind not in (Kind.PROGRESS, Kind.SUCCESS, Kind.FINISH)
    gap = match.passage.text[match.end : later.start]
    return later.kind in (Kind.WRAPPER, Kind.HARMLESS) and bool(_FILLER.fullmatch(gap))
