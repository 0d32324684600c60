"""A stretch of a log in one form, whatever form the file has."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cudafix.core.logs.index import line_number_at
from cudafix.core.logs.prefixes import rank_in
from cudafix.core.logs.rows import Joint, Row
from cudafix.core.system.redact import redact

LONGEST_EVIDENCE = 1000
_MOST_WRAPS = 25


class Hit(NamedTuple):
    anchor: str  # as it was given to the scanner
    start: int  # positions in the passage's text
    end: int
    repeats: int = 1  # more when it stands for like lines that were passed over


class Passage:
    """`text` is words with single spaces: no line breaks, escapes, prefixes or terminal wraps.

    So a pattern that matches it matches the log in every form. `lined` is the same text, position
    for position, with a line feed for each space that was a line break.
    """

    def __init__(self, path: Path, rows: Sequence[Row]) -> None:
        self.path = path
        self.hits: Sequence[Hit] = ()
        self._rows = rows
        self._starts: list[int] = []
        parts: list[str] = []
        length = 0
        for row in rows:
            gap = row.joint.value if parts else ""
            self._starts.append(length + len(gap))
            parts += gap, row.words
            length += len(gap) + len(row.words)
        self.lined = "".join(parts)
        self.text = self.lined.replace("\n", " ")

    def offset(self, position: int) -> int:
        """Where a position lies in the file: on the right line, and close within it."""
        if not self._rows:
            return 0
        index = self._row_at(position)
        row = self._rows[index]
        return row.offset + min(row.start + max(position - self._starts[index], 0), row.end - 1)

    def position(self, offset: int) -> int:
        """The inverse of `offset`, kept within the text."""
        index = bisect_right(self._rows, offset, key=lambda row: row.offset + row.start) - 1
        if index < 0:
            return 0
        row = self._rows[index]
        column = offset - row.offset - row.start
        return self._starts[index] + min(column, len(row.words))

    def line_number(self, position: int) -> int:
        """From 1, in the user's own file."""
        return line_number_at(self.path, self.offset(position))

    def line_span(self, position: int) -> tuple[int, int]:
        """Where the line around a position starts and ends. It is long if breaks were lost."""
        end = self.lined.find("\n", position)
        return self.lined.rfind("\n", 0, position) + 1, end if end >= 0 else len(self.lined)

    def prefix(self, position: int) -> str:
        """What was taken off the front of the line."""
        if not self._rows:
            return ""
        row = self._rows[self._first_of_line(self._row_at(position))]
        return row.shown[row.prefix_start : row.start].strip()

    def rank(self, position: int) -> int | None:
        return rank_in(self.prefix(position))

    def evidence(self, start: int, end: int) -> str:
        """The line that holds text[start:end] as the user sees it, prefix included.

        Wraps are mended, secrets removed, and a long line is cut around the match. A match over
        several lines gives them all, joined by spaces.
        """
        if not self._rows:
            return ""
        index = self._row_at(start)
        first = self._first_of_line(index)
        last = self._last_of_line(self._row_at(max(start, end - 1)))
        text = self._rows[first].shown
        column = self._column(index, start)
        for later in range(first + 1, last + 1):
            row = self._rows[later]
            if row.offset != self._rows[later - 1].offset:
                text = text.rstrip(" │┃") + ("" if row.joint is Joint.MID_WORD else " ")
                text += row.shown[row.start :].lstrip()
            if later == index:
                column += len(text) - len(row.shown)
        return _cut_around(text, column, end - start)

    def _row_at(self, position: int) -> int:
        return max(bisect_right(self._starts, position) - 1, 0)

    def _first_of_line(self, index: int) -> int:
        limit = max(index - _MOST_WRAPS, 0)
        while index > limit and self._rows[index].joint is not Joint.NEW_LINE:
            index -= 1
        return index

    def _last_of_line(self, index: int) -> int:
        limit = min(index + _MOST_WRAPS, len(self._rows) - 1)
        while index < limit and self._rows[index + 1].joint is not Joint.NEW_LINE:
            index += 1
        return index

    def _column(self, index: int, position: int) -> int:
        row = self._rows[index]
        passed = row.words[: max(position - self._starts[index], 0)].split(" ")
        words = re.compile(r"\S+").finditer(row.shown, row.start)
        for _, word in zip(passed, words, strict=False):
            column = word.start()
        return column + len(passed[-1])


def _cut_around(line: str, column: int, length: int) -> str:
    # Secrets go first, since half of one could no longer be recognised.
    start = max(column - 4 * LONGEST_EVIDENCE, 0)
    column = len(redact(line[start:column]))
    line = redact(line[start : start + 8 * LONGEST_EVIDENCE]).replace("\t", " ")
    lead = max(LONGEST_EVIDENCE - length, 0) // 2
    start = max(min(column - lead, len(line) - LONGEST_EVIDENCE), 0)
    return line[start : start + LONGEST_EVIDENCE].strip()
