"""What is wrong in plain words, and the fixes on offer."""

from collections.abc import Iterator, Sequence

from textual.app import ComposeResult

from cudafix.core.model.finding import NO_CAUSE, Confirmation, Finding
from cudafix.core.model.outcome import FixStatus, Problem, Report, Verdict
from cudafix.core.model.plan import Fix
from cudafix.tui.app.drawing.menu import Menu
from cudafix.tui.app.drawing.pane import Pane, TextPane
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import BAD, GOOD, INFO, MUTED, WARN, Part, joined, key_cap, strong
from cudafix.tui.app.fix.result import WORKAROUND, aftercare_rows, changed_rows
from cudafix.tui.app.fix.steps import risk_label
from cudafix.tui.app.state import State
from cudafix.tui.output.steps import command_line

_OUTCOMES = {Verdict.HEALTHY: ("✓ ", GOOD), Verdict.FIXED: ("✓ ", GOOD)}
_CONFIRMATIONS = {
    Confirmation.CONFIRMED: ("confirmed", GOOD),
    Confirmation.CONTRADICTED: ("this machine disagrees", WARN),
    Confirmation.NOT_CHECKED: ("", ""),
}


class SummaryPane(TextPane):
    def __init__(self) -> None:
        about = (
            "The first thing that went wrong. Later errors usually follow from it.\n"
            '"confirmed" means that this machine, read as it is now, shows the same fault.'
        )
        super().__init__("Cause", about, id="summary")

    def draw(self, state: State) -> None:
        self.display = bool(state.spotted or (state.report and not state.fresh_output))
        if state.spotted:
            self.head("Found so far", ("the command is still running", MUTED), WARN)
            self.show(_spotted_rows(state.spotted))
        elif state.problem:
            self._draw_finding(state, state.problem.finding)
        elif state.report:
            glyph, tone = _OUTCOMES.get(state.report.verdict, ("! ", WARN))
            self.head(state.report.verdict.value.title(), tone=tone)
            headline = Row((_outcome(state, state.report), strong(tone)), (glyph, strong(tone)))
            self.show([headline, *_outcome_rows(state, state.report)])

    def _draw_finding(self, state: State, finding: Finding) -> None:
        count = len(state.problems)
        doubt = "No cause named" if finding.cause in NO_CAUSE else "Possible cause"
        title, tone = ("Root cause", BAD) if finding.is_sure else (doubt, WARN)
        if count > 1:
            title = f"Problem {state.problem_number % count + 1} of {count}"
        repeats = f"{finding.repeats:,} times" if finding.repeats > 1 else ""
        note = joined(
            (finding.cause, MUTED), (repeats, MUTED), _CONFIRMATIONS[finding.confirmation]
        )
        self.head(title, note, tone)
        self.show(_finding_rows(state, finding, tone))


def _finding_rows(state: State, finding: Finding, tone: str) -> Iterator[Row]:
    yield Row((finding.title, strong(tone)), lead=("✗ ", strong(tone)), max_lines=3)
    if finding.explanation:
        yield Row(finding.explanation, lead="  ", max_lines=0 if state.tall else 2)
    for caution in finding.cautions[: None if state.tall else 1]:
        yield Row((caution, WARN), lead=("! ", strong(WARN)), max_lines=0 if state.tall else 2)
    for note in state.report.notes[: None if state.tall else 2] if state.report else ():
        yield Row(note, lead=("› ", INFO), max_lines=0 if state.tall else 2)
    if state.report and state.report.verdict is Verdict.FIXED:
        yield Row(("The command passes now; this is left over from the fix.", GOOD), lead="  ")


def _spotted_rows(findings: Sequence[Finding]) -> Iterator[Row]:
    for finding in findings:
        where = "in the output" if finding.evidence else "on this machine"
        yield Row((finding.title, WARN), ("! ", strong(WARN)), (where, MUTED), max_lines=2)
    yield Row(key_cap("x", "stops the command and goes to the fix"), "  ")


def _outcome_rows(state: State, report: Report) -> Iterator[Row]:
    for problem in report.problems:
        yield Row((problem.finding.title, MUTED), ("  Was: ", MUTED), max_lines=2)
    yield from changed_rows(state.kept)
    if state.kept:
        yield from aftercare_rows(report)
    for note in report.notes:
        yield Row(note, lead=("› ", INFO))


def _outcome(state: State, report: Report) -> str:
    if report.verdict is Verdict.WORKAROUND:
        return WORKAROUND
    if report.verdict is Verdict.FAILING:
        return "The command was stopped, so nothing is proven"
    if report.last_replay and (report.last_replay.timed_out or report.last_replay.cancelled):
        return "The command ran without failing until it was stopped"
    if state.command:
        now = "now " if report.verdict is Verdict.FIXED else ""
        return f"{command_line(state.request.verify or state.command)} {now}passes"
    return "Nothing failed in this log" if report.logs else "No fault found on this machine"


_FITS_BESIDE_RISK = 53
_TRIED = {FixStatus.FAILED: "tried: it failed", FixStatus.DID_NOT_HELP: "tried: no help"}


class FixesPane(Pane):
    def __init__(self) -> None:
        about = (
            "Ways to fix this cause, the least change first.\n"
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
