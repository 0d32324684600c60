"""Finding the clues in logs."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from cudafix.core.diagnosis.clue import Clue
from cudafix.core.diagnosis.signatures import (
    REACH,
    Kind,
    Signature,
    Wording,
    captured,
    compiled,
    signatures,
)
from cudafix.core.diagnosis.tone import weigh_tone
from cudafix.core.logs.passage import Hit, Passage
from cudafix.core.logs.scan import Scanner
from cudafix.core.model.events import Emit
from cudafix.core.model.outcome import LogFile

_KEPT_AT_EACH_END = 100
_UNNAMED = (Kind.GENERIC, Kind.ALARM)
# What may stand between "ERROR" and the summary that it introduces.
_FILLER = re.compile(r"\W*(?:\w*error\W*)?", re.IGNORECASE)


def find_clues(logs: Sequence[LogFile], emit: Emit) -> list[Clue]:
    """In the order of the logs, and of their lines."""
    return [
        clue
        for index, log in enumerate(logs)
        for passage in _scanner().passages(log.path, emit)
        for clue in _clues_in(passage, index)
    ]


@cache
def _scanner() -> Scanner:
    return Scanner(_by_anchor())


@cache
def _by_anchor() -> dict[str, list[tuple[Signature, Wording]]]:
    index = defaultdict(list)
    for signature in signatures():
        for wording in signature.wordings:
            for anchor in set(wording.anchors):
                index[anchor].append((signature, wording))
    return index


def _clues_in(passage: Passage, log: int) -> list[Clue]:
    hits_of: dict[tuple[Signature, Wording], list[Hit]] = defaultdict(list)
    for hit in passage.hits:
        for candidate in _by_anchor()[hit.anchor]:
            hits_of[candidate].append(hit)
    matched = [
        clue
        for (signature, wording), hits in hits_of.items()
        for clue in _both_ends(list(_matches(signature, wording, hits, passage, log)))
        if not signature.near or compiled(signature.near).search(clue.context)
    ]
    clues = _without_overlaps(matched, len(passage.text))
    for clue in clues:
        weigh_tone(clue)
    return _without_introductions(clues)


def _matches(
    signature: Signature, wording: Wording, hits: Sequence[Hit], passage: Passage, log: int
) -> Iterator[Clue]:
    for group in _groups(hits):
        starts = [hit.start for hit in group]
        window = max(starts[0] - wording.lead, 0), group[-1].end + REACH
        for match in wording.regex.finditer(passage.text, *window):
            inside = group[bisect_left(starts, match.start()) : bisect_left(starts, match.end())]
            if inside:
                fields = captured(match)
                repeats = max(hit.repeats for hit in inside)
                span = match.start(), inside[0].start, match.end()
                yield Clue(signature, wording, signature.kind, fields, log, passage, *span, repeats)


def _both_ends(clues: list[Clue]) -> list[Clue]:
    """Of a flood of one wording, the middle is only counted."""
    if len(clues) <= 2 * _KEPT_AT_EACH_END:
        return clues
    middle = clues[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
    clues[_KEPT_AT_EACH_END - 1].repeats += sum(clue.repeats for clue in middle)
    return clues[:_KEPT_AT_EACH_END] + clues[-_KEPT_AT_EACH_END:]


def _groups(hits: Sequence[Hit]) -> list[list[Hit]]:
    """Close hits share one search. Its length is bounded, so no pattern can take quadratic time."""
    groups: list[list[Hit]] = []
    for hit in hits:
        if not groups or hit.start - groups[-1][0].start > REACH:
            groups.append([])
        groups[-1].append(hit)
    return groups


def _without_overlaps(clues: Sequence[Clue], length: int) -> list[Clue]:
    """A clue gives way when a signature that is read earlier has matched over its anchor."""
    claimed = bytearray(length)
    kept = []
    for clue in sorted(clues, key=_precedence):
        if not claimed[clue.anchor]:
            claimed[clue.start : clue.end] = b"\1" * (clue.end - clue.start)
            kept.append(clue)
    return sorted(kept, key=lambda clue: clue.anchor)


def _precedence(clue: Clue) -> tuple[int, int, int]:
    """Within one signature, the match that says more wins."""
    return clue.signature.priority, -len(clue.fields), clue.start - clue.end


def _without_introductions(clues: Sequence[Clue]) -> list[Clue]:
    """An exception's name is no clue of its own when the message after it is recognised."""
    return [
        clue
        for index, clue in enumerate(clues)
        if clue.signature.kind not in _UNNAMED
        or not any(_introduces(clue, later) for later in clues[index + 1 : index + 4])
    ]


def _introduces(clue: Clue, later: Clue) -> bool:
    if later.start >= clue.message_end:
        return False
    if later.signature.cause or clue.signature.kind is Kind.ALARM:
        return later.kind not in (Kind.PROGRESS, Kind.SUCCESS, Kind.FINISH)
    gap = clue.passage.text[clue.end : later.start]
    return later.kind in (Kind.WRAPPER, Kind.HARMLESS) and bool(_FILLER.fullmatch(gap))
