"""The passages of a log that hold any of a set of literal anchors."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from cudafix.core.logs.matcher import Matcher
from cudafix.core.logs.passage import Hit, Passage
from cudafix.core.logs.rows import split_rows
from cudafix.core.logs.skim import Sighting, skim
from cudafix.core.model.events import Emit

CONTEXT = 2000  # bytes of the log that a passage holds on each side of every hit
READ_WHOLE = 1 << 19  # up to this size, every hit of a log is reported
WHOLE_ENDS = 1 << 16  # and past it, every hit this near either end
_NEIGHBOURHOOD = 300  # bytes around a sighting in which every hit is reported
_LONGEST_PASSAGE = 1 << 17
_SEARCH_FOR_BREAK = 300


class Scanner:
    """Anchors ignore ASCII case. Write them as they stand in `Passage.text`, with single spaces."""

    def __init__(self, anchors: Iterable[str]) -> None:
        self._anchors = tuple(dict.fromkeys(anchors))
        self._matcher = Matcher(self._anchors)

    def passages(self, path: Path, emit: Emit) -> Iterator[Passage]:
        """In order. Their texts may overlap, but each hit belongs to one of them.

        Between the ends of a long log, a repeated line is reported only where it first and last
        occurs, and a noisy anchor only for its earliest and latest kinds of line.
        """
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            sightings, stretches = [], [(0, size)]
            if size > READ_WHOLE:
                sightings = skim(file, WHOLE_ENDS, size - WHOLE_ENDS, self._anchors, emit)
                stretches = _stretches(sightings, size)
            for start, end in stretches:
                cuts = [*range(start, end, _LONGEST_PASSAGE), end]
                for first, last in pairwise([_break_before(file, cut) for cut in cuts]):
                    passage = _read(file, path, first - CONTEXT, first, last, last + CONTEXT)
                    if hits := self._hits(passage, first, last):
                        here = [seen for seen in sightings if first < seen.first <= last]
                        passage.hits = _with_repeats(hits, passage, here)
                        yield passage

    def _hits(self, passage: Passage, first: int, last: int) -> list[Hit]:
        own = range(passage.position(first), passage.position(last))
        return [
            Hit(self._anchors[literal], start, end)
            for start, end, literal in self._matcher.spans(passage.text)
            if start in own
        ]


def head(path: Path, size: int = 1 << 16) -> Passage:
    """About the first `size` bytes, with no hits."""
    return around(path, 0, 0, size)


def tail(path: Path, size: int = 1 << 16) -> Passage:
    """About the last `size` bytes, with no hits."""
    return around(path, path.stat().st_size, size, 0)


def around(path: Path, offset: int, before: int = 8000, after: int = 8000) -> Passage:
    """The bytes near an offset, with no hits. `position(offset)` finds it in the text."""
    with open(path, "rb") as file:
        return _read(file, path, offset - before, offset + after)


def _stretches(sightings: Sequence[Sighting], size: int) -> list[tuple[int, int]]:
    wanted = [(0, WHOLE_ENDS), (size - WHOLE_ENDS, size)]
    for offset in {offset for seen in sightings for offset in (seen.first, seen.last)}:
        wanted.append((offset - _NEIGHBOURHOOD, offset + _NEIGHBOURHOOD + _SEARCH_FOR_BREAK))
    merged: list[tuple[int, int]] = []
    for start, end in sorted(wanted):
        if merged and start <= merged[-1][1] + CONTEXT:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _with_repeats(hits: list[Hit], passage: Passage, sightings: Sequence[Sighting]) -> list[Hit]:
    for seen in sightings:
        alike = [index for index, hit in enumerate(hits) if hit.anchor == seen.anchor]
        if alike and seen.times > 2:
            position = passage.position(seen.first)
            nearest = min(alike, key=lambda index: abs(hits[index].end - position))
            hits[nearest] = hits[nearest]._replace(repeats=hits[nearest].repeats + seen.times - 2)
    return hits


def _read(file: BinaryIO, path: Path, *cuts: int) -> Passage:
    """From the first cut to the last, both moved outwards. A row starts at each cut between."""
    start, end = _break_before(file, cuts[0]), _break_before(file, cuts[-1] + _SEARCH_FOR_BREAK)
    file.seek(start)
    parts = [file.read(max(to - at, 0)) for at, to in pairwise([start, *cuts[1:-1], end])]
    return Passage(path, split_rows(parts, start))


def _break_before(file: BinaryIO, offset: int) -> int:
    """The nearest start of a line, or else a space, so that a cut spoils no word or prefix."""
    size = os.fstat(file.fileno()).st_size
    if offset >= size:
        return size
    start = offset - _SEARCH_FOR_BREAK
    if start <= 0:
        return 0
    file.seek(start)
    raw = file.read(_SEARCH_FOR_BREAK)
    if b"\n" in raw:
        return start + raw.rindex(b"\n") + 1
    return start + raw.rindex(b" ") if b" " in raw else offset
