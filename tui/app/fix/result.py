"""How a fix came out: what changed, whether the command passes, and what to do next."""

from collections.abc import Iterator, Sequence

from cudafix.core.model.outcome import Attempt, FixStatus, Report, Verdict
from cudafix.core.model.plan import PackageChange
from cudafix.core.model.variables import VariableEdit, shell_lines
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import BAD, CODE, GOOD, MUTED, WARN, Part, key_cap, strong, text
from cudafix.tui.app.fix.steps import change_rows, variable_rows
from cudafix.tui.app.state import State
from cudafix.tui.output.steps import changed_command, changes_made, command_line, shell_hint

# Heading, glyph and tone.
_VERDICTS = {
    FixStatus.FIXED: ("Fixed", "✓", GOOD),
    FixStatus.PROGRESS: ("One cause fixed, another found", "!", WARN),
    FixStatus.UNVERIFIED: ("Applied, not yet proven", "!", WARN),
    FixStatus.DID_NOT_HELP: ("That did not help", "✗", BAD),
    FixStatus.FAILED: ("The fix failed", "✗", BAD),
    FixStatus.CANCELLED: ("Cancelled", "✗", WARN),
    FixStatus.DRY_RUN: ("Dry run", "›", WARN),
}
WORKAROUND = "The command still fails as you typed it, and passes as it is shown here"
_LABEL_WIDTH = 12


def verdict_of(state: State, attempt: Attempt) -> tuple[str, str, str]:
    if attempt.status is FixStatus.FIXED and _is_workaround(state):
        return "Workaround", "!", WARN
    return _VERDICTS[attempt.status]


def _is_workaround(state: State) -> bool:
    return bool(state.report and state.report.verdict is Verdict.WORKAROUND)


def result_rows(state: State, attempt: Attempt) -> Iterator[Row]:
    _, glyph, tone = verdict_of(state, attempt)
    yield Row((_headline(state, attempt), strong(tone)), lead=(f"{glyph} ", strong(tone)))
    if attempt.rolled_back:
        yield labelled("Rolled back", "The environment is as it was before this fix.")
    elif state.report and state.report.rollback_incomplete:
        yield labelled("Rollback", ("Incomplete: run `cudafix undo` to finish it.", strong(BAD)))
    yield from changed_rows(state.kept)
    if state.report and not state.busy:
        if state.kept:
            yield from aftercare_rows(state.report)
        yield from _next_rows(state, attempt)


def labelled(label: str, body: Part) -> Row:
    return Row(body, lead=_label(label))


def changed_rows(attempts: Sequence[Attempt]) -> Iterator[Row]:
    rows = [row for attempt in attempts for row in _changes(attempt)]
    for number, row in enumerate(rows):
        yield Row(row.body, text(_label("" if number else "Changed"), row.lead))


def aftercare_rows(report: Report) -> Iterator[Row]:
    if command := changed_command(report):
        yield labelled("From now on", (command, CODE))
    if hint := shell_hint(report):
        yield labelled("Open shells", (hint, CODE))
    if report.run_id:
        later = (f"cudafix undo {report.run_id}", CODE)
        yield labelled("Undo", text(key_cap("u", "now, or "), later, " at any time"))


def aftercare_lines(report: Report) -> list[str]:
    """What the user's own shell needs after a fix."""
    command = command_line(report.command, report.command_variables)
    return [*shell_lines(report.variable_edits), *([command] if report.command else [])]


def _label(label: str) -> Part:
    return f"  {label:<{_LABEL_WIDTH}} ", MUTED


def _headline(state: State, attempt: Attempt) -> str:
    command = state.request.verify or state.command
    if attempt.status is FixStatus.FIXED and _is_workaround(state):
        return WORKAROUND
    if attempt.status is FixStatus.FIXED and not attempt.reason:
        return f"{command_line(command)} now passes" if command else "The fault is gone"
    if attempt.status is FixStatus.DRY_RUN:
        return "Nothing was changed. These are the steps that a real run takes."
    return attempt.reason or attempt.fix.plan.title


def _changes(attempt: Attempt) -> Iterator[Row]:
    changes = list(changes_made(attempt))
    yield from change_rows([c for c in changes if isinstance(c, PackageChange)], indent="")
    yield from variable_rows([c for c in changes if isinstance(c, VariableEdit)], indent="")
    yield from (Row(title) for title in changes if isinstance(title, str))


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
        again = key_cap("enter", "goes back to the cause, and ")
        yield labelled("Next", text(again, key_cap("c", "copies the commands")))
