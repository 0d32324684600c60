"""The top of the first view: what is wrong in plain words, or that nothing is."""

from collections.abc import Iterator

from cudafix.core.model.finding import NO_CAUSE, Confirmation, Finding
from cudafix.core.model.outcome import Report, Verdict
from cudafix.tui.app.drawing import phrases
from cudafix.tui.app.drawing.pane import TextPane
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import BAD, GOOD, INFO, MUTED, WARN, joined, strong
from cudafix.tui.app.fix.result import aftercare_rows, changed_rows
from cudafix.tui.app.state import State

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
        self.display = bool(state.report) and not state.fresh_output
        if state.problem:
            self._draw_finding(state, state.problem.finding)
        elif state.report:
            fixed = state.report.verdict is Verdict.FIXED
            self.head("Fixed" if fixed else "Healthy", tone=GOOD)
            self.show(_all_well_rows(state, state.report))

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
    if state.report and state.report.verdict is Verdict.FIXED:
        yield Row(("The command passes now; this is left over from the fix.", GOOD), lead="  ")


def _all_well_rows(state: State, report: Report) -> Iterator[Row]:
    yield Row((_all_well(state, report), strong(GOOD)), lead=("✓ ", strong(GOOD)))
    for problem in report.problems:
        yield Row(problem.finding.title, ("  ✓ ", GOOD), ("resolved", MUTED), max_lines=2)
    yield from changed_rows([attempt for attempt in report.attempts if attempt.status.kept])
    if report.verdict is Verdict.FIXED:
        yield from aftercare_rows(state, report)
    for note in report.notes:
        yield Row(note, lead=("› ", INFO))


def _all_well(state: State, report: Report) -> str:
    if state.command:
        now = "now " if report.verdict is Verdict.FIXED else ""
        return f"{phrases.command_line(state.request.verify or state.command)} {now}passes"
    return "Nothing failed in this log" if report.logs else "No fault found on this machine"
