"""How a fix came out: what changed, whether the command passes, and what to do next."""

from collections.abc import Iterator, Sequence

from cudafix.core.model.outcome import Attempt, FixStatus, Report
from cudafix.core.model.plan import EditVariables, Install, MakeLinks, WriteFile
from cudafix.core.model.variables import shell_lines
from cudafix.tui.app.drawing import phrases
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import BAD, CODE, GOOD, MUTED, WARN, Part, strong, text
from cudafix.tui.app.fix.steps import change_rows, variable_rows
from cudafix.tui.app.frame.key_bar import key_cap
from cudafix.tui.app.state import State

# Heading, glyph and tone.
VERDICTS = {
    FixStatus.FIXED: ("Fixed", "✓", GOOD),
    FixStatus.PROGRESS: ("One cause down", "✓", GOOD),
    FixStatus.UNVERIFIED: ("Applied, not yet proven", "✓", WARN),
    FixStatus.DID_NOT_HELP: ("That did not help", "✗", BAD),
    FixStatus.FAILED: ("The fix failed", "✗", BAD),
    FixStatus.CANCELLED: ("Cancelled", "✗", WARN),
    FixStatus.DRY_RUN: ("Dry run", "›", WARN),
}
_LABEL_WIDTH = 12


def result_rows(state: State, attempt: Attempt) -> Iterator[Row]:
    _, glyph, tone = VERDICTS[attempt.status]
    yield Row((_headline(state, attempt), strong(tone)), lead=(f"{glyph} ", strong(tone)))
    if attempt.status.kept:
        yield from changed_rows([attempt])
    elif attempt.rolled_back:
        yield labelled("Rolled back", "The environment is as it was before this fix.")
    elif state.report and state.report.rollback_incomplete:
        yield labelled("Rollback", ("Incomplete: run `cudafix undo` to finish it.", strong(BAD)))
    if state.report and not state.busy:
        if attempt.status.kept:
            yield from aftercare_rows(state, state.report)
        yield from _next_rows(state, attempt)


def labelled(label: str, body: Part) -> Row:
    return Row(body, lead=_label(label))


def changed_rows(attempts: Sequence[Attempt]) -> Iterator[Row]:
    rows = [row for attempt in attempts for row in _changes(attempt)]
    for number, row in enumerate(rows):
        yield Row(row.body, text(_label("" if number else "Changed"), row.lead))


def aftercare_rows(state: State, report: Report) -> Iterator[Row]:
    if report.command != state.request.command or report.command_variables:
        line = phrases.command_line(report.command, report.command_variables)
        yield labelled("From now on", (line, CODE))
    if report.variable_edits:
        shell = ('eval "$(cudafix env)"', CODE)
        yield labelled("This shell", text(shell, ("  (new shells get it on activation)", MUTED)))
    if report.run_id:
        later = ("cudafix undo", CODE)
        yield labelled("Undo", text(key_cap("u", "now, or "), later, " at any time"))


def aftercare_lines(report: Report) -> list[str]:
    """What the user's own shell needs after a fix."""
    command = phrases.command_line(report.command, report.command_variables)
    return [*shell_lines(report.variable_edits), *([command] if report.command else [])]


def _label(label: str) -> Part:
    return f"  {label:<{_LABEL_WIDTH}} ", MUTED


def _headline(state: State, attempt: Attempt) -> str:
    command = state.request.verify or state.command
    if attempt.status is FixStatus.FIXED and not attempt.reason:
        return f"{phrases.command_line(command)} now passes" if command else "The fault is gone"
    if attempt.status is FixStatus.DRY_RUN:
        return "Nothing was changed. These are the steps that a real run takes."
    return attempt.reason or attempt.fix.plan.title


def _changes(attempt: Attempt) -> Iterator[Row]:
    for step, result in zip(attempt.fix.plan.steps, attempt.steps, strict=False):
        if isinstance(step, Install):
            yield from change_rows(result.changes or step.changes, indent="")
        elif isinstance(step, EditVariables):
            yield from variable_rows(step.edits, indent="")
        elif isinstance(step, WriteFile | MakeLinks):
            yield Row(step.title)


def _next_rows(state: State, attempt: Attempt) -> Iterator[Row]:
    problem, fix = state.problem, state.fix
    if attempt.status is FixStatus.DRY_RUN:
        yield labelled(
            "Next",
            text(key_cap("d", "ends the dry run, and "), key_cap("c", "copies the commands")),
        )
    elif problem and attempt.status.kept:
        yield labelled("Next", key_cap("enter", f"goes on to: {problem.finding.title}"))
    elif fix and fix.plan.key != attempt.fix.plan.key:
        yield labelled("Next", key_cap("enter", f"goes on to another fix: {fix.plan.title}"))
    elif problem:
        again = key_cap("enter", "goes back to try again, and ")
        yield labelled("Next", text(again, key_cap("c", "copies the commands to run by hand")))
