"""A second look, for everyday words of failure: at the end of a log, and around a summary."""

import re
from collections.abc import Sequence

from cudafix.core.diagnosis.clue import Clue
from cudafix.core.diagnosis.signatures import Kind, ending_signatures
from cudafix.core.diagnosis.tone import is_quoted
from cudafix.core.logs.passage import Passage
from cudafix.core.logs.scan import around, tail
from cudafix.core.model.outcome import LogFile

_ENDING = 3000
_REACH_OF_A_WARNING = 400
_HALF_A_LINE = 120
_OWN_LEVEL = re.compile(r"\[[EF]\]|\bERROR\b|\bFATAL\b|\b[Ff]atal error")
_LONGEST_NAME = 40
_LIFE = (Kind.SUCCESS, Kind.FINISH, Kind.PROGRESS)
_STATEMENTS = (Kind.GENERIC, Kind.ALARM)
_COMPLAINTS = (*_STATEMENTS, Kind.TRACEBACK)


def find_complaint(logs: Sequence[LogFile], clues: Sequence[Clue]) -> Clue | None:
    """The first word of failure after a log's last sign of life that nothing nearby excuses."""
    for index, log in enumerate(logs):
        known = [clue for clue in clues if clue.log == index]
        words = _words(tail(log.path, _ENDING), index)
        alive_until = max((c.offset for c in (*known, *words) if c.kind in _LIFE), default=-1)
        late = [word for word in words if word.offset > alive_until]
        for word in late:
            if word.kind in _COMPLAINTS and not (_is_excused(word, late) or _is_known(word, known)):
                return word
    return None


def complaints_around(summary: Clue, clues: Sequence[Clue]) -> list[Clue]:
    """The words of failure near a summary that no signature has weighed, in order."""
    passage = around(summary.passage.path, summary.offset, _ENDING, _ENDING // 2)
    words = _words(passage, summary.log)
    weighed = [
        _bytes_of(clue)
        for clue in clues
        if clue.log == summary.log and clue.kind is not Kind.ALARM and clue.kind not in _LIFE
        if abs(clue.offset - summary.offset) < 2 * _ENDING
    ]
    return [
        word
        for word in words
        if word.kind in _STATEMENTS and not _is_excused(word, words)
        if not any(word.offset in span for span in weighed)
    ]


def _bytes_of(clue: Clue) -> range:
    """With the name of the exception that may lead up to it."""
    start = max(clue.passage.line_span(clue.start)[0], clue.start - _LONGEST_NAME)
    return range(clue.passage.offset(start), clue.passage.offset(clue.end) + 1)


def _words(passage: Passage, log: int) -> list[Clue]:
    words = []
    for signature in ending_signatures():
        for wording in signature.wordings:
            for match in wording.regex.finditer(passage.text):
                span = match.start(), match.start(), match.end()
                words.append(Clue(signature, wording, signature.kind, {}, log, passage, *span))
    return sorted(words, key=lambda word: word.start)


def _is_excused(complaint: Clue, words: Sequence[Clue]) -> bool:
    lined, at = complaint.passage.lined, complaint.start
    line_start = max(lined.rfind("\n", 0, at) + 1, at - _HALF_A_LINE)
    line_end = at + len(lined[at : at + _HALF_A_LINE].partition("\n")[0])
    # The stack of a warning comes after all of its text, however long.
    reach = _ENDING if complaint.kind is Kind.TRACEBACK else _REACH_OF_A_WARNING
    if complaint.kind is Kind.GENERIC or _OWN_LEVEL.search(lined, line_start, complaint.end):
        reach = at - line_start
    earliest = {Kind.WARNING: at - reach, Kind.HARMLESS: line_start}
    return is_quoted(complaint.before(_HALF_A_LINE)) or any(
        earliest[word.kind] <= word.start < line_end for word in words if word.kind in earliest
    )


def _is_known(complaint: Clue, known: Sequence[Clue]) -> bool:
    """It belongs to a message that the signatures have already weighed, and let pass."""
    return any(
        -_HALF_A_LINE < complaint.offset - clue.offset < _REACH_OF_A_WARNING
        for clue in known
        if clue.kind not in _LIFE
    )
