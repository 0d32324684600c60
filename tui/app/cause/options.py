"""The fixes on offer, or advice where there is none."""

from collections.abc import Iterator

from textual.app import ComposeResult

from cudafix.core.model.outcome import FixStatus, Problem
from cudafix.core.model.plan import Fix
from cudafix.tui.app.drawing.menu import Menu
from cudafix.tui.app.drawing.pane import Pane
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import BAD, INFO, MUTED, Part
from cudafix.tui.app.fix.risk import risk_label
from cudafix.tui.app.frame.key_bar import key_cap
from cudafix.tui.app.state import State

_FITS_BESIDE_RISK = 53
_TRIED = {FixStatus.FAILED: "tried: it failed", FixStatus.DID_NOT_HELP: "tried: no help"}


class FixesPane(Pane):
    def __init__(self) -> None:
        about = (
            "Ways to mend this cause, the least change first.\n"
            "safe: it can be undone, and stays inside this environment and cudafix's folders.\n"
            "unsafe: it changes project files or a shared Python, has no undo, or is for a guess.\n"
            "manual: it needs root, a reboot or your code, so you run it yourself."
        )
        super().__init__("Fixes", about)
        self.menu = Menu(id="fixes")

    def compose(self) -> ComposeResult:
        yield self.menu

    def draw(self, state: State) -> None:
        fixes = state.problem.fixes if state.problem else ()
        self.display = bool(fixes)
        short = state.wide or any(len(fix.plan.title) > _FITS_BESIDE_RISK for fix in fixes)
        lines = 3 if state.wide else 1
        entries = [
            Row(f.plan.title, note=_standing(state, f, short), max_lines=lines) for f in fixes
        ]
        self.menu.offer(entries, state.fix_number)
        blocked = state.report and state.report.cannot_apply
        self.head("Fixes", ("to read, not to apply here" if blocked else "", MUTED))


def advice_rows(state: State, problem: Problem) -> Iterator[Row]:
    if problem.finding.cause == "cause-not-in-log" and state.command:
        yield Row(key_cap("v", "runs the command again, verbosely, to catch the cause"), "  ")
    if problem.finding.next_action:
        yield Row(problem.finding.next_action, lead=("› ", INFO))
    for reason in problem.declined:
        yield Row((reason, MUTED), lead=("- ", MUTED))


def _standing(state: State, fix: Fix, short: bool) -> Part:
    for attempt in reversed(state.report.attempts if state.report else ()):
        if attempt.fix.plan.key == fix.plan.key and attempt.status in _TRIED:
            return _TRIED[attempt.status], BAD
    return risk_label(fix, short=short)
