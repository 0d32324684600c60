"""Cutting raw output into rows: the lines as their program printed them."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from cudafix.core.logs.prefixes import next_prefix, prefix_end, prefix_ends
from cudafix.core.logs.text import without_escapes
from cudafix.core.logs.wraps import (
    ends_in_long_word,
    folded_in_box,
    keeps_words_whole,
    runs_on,
    terminal_width,
)

# Columns stand in for byte offsets, so a long line is taken in fragments to keep the two close.
_FRAGMENT = 2000
_LINE_ENDS = b"\r\n"


class Joint(Enum):
    """What stands between a row and the one before it."""

    NEW_LINE = "\n"
    SPACE = " "
    MID_WORD = ""


class Row(NamedTuple):
    """What lies between two line breaks, carriage returns or prefixes."""

    offset: int  # of `shown`, in the file
    shown: str  # the line, progress state or fragment that holds the row, without escapes
    prefix_start: int  # these three are columns of `shown`
    start: int
    end: int
    words: str  # shown[start:end], with single spaces
    joint: Joint


def split_rows(parts: Sequence[bytes], offset: int) -> list[Row]:
    """The rows of adjacent `parts` that start at `offset`. None is empty or spans two parts."""
    fragments = [fragment for part in parts for fragment in _fragments(part)]
    if not fragments:
        return []
    joined = b"\n".join([fragment.rstrip(_LINE_ENDS) for fragment in fragments])
    lines = without_escapes(joined.decode(errors="replace")).split("\n")
    rows = []
    for fragment, line, (joint, start) in zip(
        fragments, lines, _joints(fragments, lines), strict=True
    ):
        prefix_start = 0
        while start < len(line):
            end = next_prefix(line, start)
            if words := " ".join(line[start:end].split()):
                rows.append(Row(offset, line, prefix_start, start, end, words, joint))
            if end == len(line):
                break
            prefix_start, start, joint = end, max(prefix_end(line, end), end + 1), Joint.NEW_LINE
        offset += len(fragment)
    return rows


def _fragments(part: bytes) -> Iterator[bytes]:
    for line in part.splitlines(keepends=True):
        start = 0
        while (space := line.find(b" ", start + _FRAGMENT)) >= 0:
            yield line[start:space]
            start = space
        yield line[start:]


def _joints(fragments: Sequence[bytes], lines: Sequence[str]) -> Iterator[tuple[Joint, int]]:
    """How each line joins the one before, and the column where its own text starts."""
    starts = prefix_ends(lines)
    messages = lines
    if starts.count(0) <= len(lines) // 20:
        # A continued line has no prefix, unless the prefixes were added after the wrapping.
        messages = [line[start and start + 1 :] for line, start in zip(lines, starts, strict=True)]
    width = terminal_width(messages)
    whole_words = width > 0 and keeps_words_whole(messages, width)
    before, before_message, ended = "", "", True
    for fragment, line, message, start in zip(fragments, lines, messages, starts, strict=True):
        if not ended:
            yield _joint_between(before, line), 0
        elif width and runs_on(before_message, message, width, whole_words):
            joint = _joint_between(before_message.ljust(width), message)
            if whole_words and not ends_in_long_word(before_message):
                joint = Joint.SPACE
            yield joint, len(line) - len(message)
        else:
            yield Joint.MID_WORD if folded_in_box(before) else Joint.NEW_LINE, start
        before, before_message, ended = line, message, fragment[-1] in _LINE_ENDS


def _joint_between(before: str, after: str) -> Joint:
    return Joint.MID_WORD if before[-1:].strip() and after[:1].strip() else Joint.SPACE
