"""The search for versions that work: what is needed, and each candidate with how it did."""

from collections.abc import Iterator
from time import time

from textual.app import ComposeResult
from textual.widget import Widget

from cudafix.core.model.experiment import CandidateStatus, Searching
from cudafix.core.model.plan import Risk
from cudafix.tui.app.drawing import phrases
from cudafix.tui.app.drawing.pane import TextPane, View
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import (
    BAD,
    GOOD,
    INFO,
    MUTED,
    STRONG,
    WARN,
    Part,
    joined,
    strong,
    text,
)
from cudafix.tui.app.fix.steps import risk_label
from cudafix.tui.app.state import State
from cudafix.tui.output.steps import CANDIDATE_WORDS, NOTHING_CHANGES, duration, round_duration

_ABOUT = (
    "cudafix installs each candidate in a throwaway copy of your environment, and repeats there "
    "the import or call that failed. torch and the CUDA libraries stay as they are.\n"
    "The smallest change that works is then offered as a fix, for you to review."
)
_LOOKS = {
    CandidateStatus.TRYING: ("○", INFO),
    CandidateStatus.WORKS: ("✓", strong(GOOD)),
    CandidateStatus.FURTHER: ("→", WARN),
    CandidateStatus.FAILS: ("✗", BAD),
    CandidateStatus.UNRESOLVABLE: ("-", MUTED),
}
_WIDEST_CHANGE = 34


class SearchView(View):
    def compose(self) -> ComposeResult:
        self._summary = TextPane("Search", _ABOUT, id="summary")
        self._tried = TextPane("Candidates", _ABOUT, id="tried")
        self._result = TextPane("Result", _ABOUT)
        self._count = 0
        yield from (self._summary, self._tried, self._result)

    def draw(self, state: State) -> None:
        search, now = state.search, time()
        if search is None:
            return
        self._summary.head("Search", _clock(search, now) if state.searching else ("ended", MUTED))
        self._summary.show(_summary_rows(search))
        works = sum(each.status is CandidateStatus.WORKS for each in search.candidates)
        tried = sum(each.status is not CandidateStatus.TRYING for each in search.candidates)
        working = f"{works} working" if works else ""
        tally = joined((f"{tried} tried", MUTED), (working, GOOD))
        self._tried.head("Candidates", tally)
        self._tried.show(_candidate_rows(state, search, now))
        self._result.display = search.ended and state.idle
        self._result.show(_result_rows(state, found=bool(works)))
        if self._count != len(search.candidates):
            self._count = len(search.candidates)
            self._tried.scroll_end(animate=False)

    def first_focus(self, state: State) -> Widget:
        return self._tried


def _clock(search: Searching, now: float) -> Part:
    spent = max(0, now - search.started)
    limit = f" of at most {round_duration(search.budget)}" if search.budget else ""
    return f"{duration(spent)}{limit}", MUTED


def _summary_rows(search: Searching) -> Iterator[Row]:
    yield Row((search.title, STRONG))
    if search.need:
        yield Row(search.need, max_lines=3)
    yield Row((NOTHING_CHANGES, MUTED))


def _result_rows(state: State, found: bool) -> Iterator[Row]:
    if found and state.fix and state.fix.risk is not Risk.MANUAL:
        yield Row((state.fix.plan.title, STRONG), ("▶ ", INFO), risk_label(state.fix))
        yield Row(state.fix.plan.why, "  ")
    elif state.problem:
        yield from (Row(reason, ("- ", MUTED)) for reason in state.problem.declined)


def _candidate_rows(state: State, search: Searching, now: float) -> Iterator[Row]:
    widest = _WIDEST_CHANGE * (2 if state.wide else 1)
    width = min(widest, max((len(each.change) for each in search.candidates), default=0))
    for candidate in search.candidates:
        glyph, tone = _LOOKS[candidate.status]
        trying = state.searching and candidate.status is CandidateStatus.TRYING
        lead = text(phrases.spinner(now) if trying else (glyph, tone), " ")
        word = (CANDIDATE_WORDS[candidate.status], tone)
        change = (f"{candidate.change:<{width}}  ", STRONG if trying else "")
        outcome = joined(word, (phrases.abridged(candidate.note), MUTED), separator=": ")
        seconds = (duration(candidate.seconds) if candidate.seconds else "", MUTED)
        if len(candidate.change) > width:
            yield Row(change, lead)
            yield Row(outcome, " " * (width + 4), seconds, max_lines=2)
        else:
            yield Row(outcome, text(lead, change), seconds, max_lines=2)
    if not search.candidates:
        yield Row(("None yet." if state.searching else "None could be tried.", MUTED))
