"""The lines above the keys: what is happening, what is being asked, and notices."""

from cudafix.core.model.events import ApproveStep, Notice, Progress
from cudafix.core.model.plan import Risk
from cudafix.tui.app.drawing import phrases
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
from cudafix.tui.app.frame.key_bar import key_cap
from cudafix.tui.app.state import State, Tab, Work

_NOTICES_SHOWN = 3


def status_rows(state: State, now: float, prompt: str = "") -> list[Row]:
    """`prompt` is an unfinished line on which the running command has gone quiet."""
    rows = [_notice(notice) for notice in state.notices[-_NOTICES_SHOWN:]]
    if state.error:
        rows.append(Row((state.error, BAD), lead=("✗ ", strong(BAD)), max_lines=4))
    elif prompt and state.running and not state.stopping:
        waiting = text(("It may be waiting for input: ", WARN), prompt)
        rows.append(Row(waiting, ("? ", strong(WARN)), key_cap("i", "answers"), max_lines=1))
    elif state.busy:
        rows.append(_activity(state, now))
    elif state.fixing and state.tab is not Tab.CAUSE:
        rows.append(Row("A fix is waiting for you", ("? ", strong(WARN)), key_cap("1", "shows it")))
    elif state.work and not state.work.attempt and state.tab is Tab.CAUSE and not state.ended:
        rows.append(_consent(state, state.work))
    elif state.tab is Tab.MACHINE and state.report:
        rows.append(_health(state))
    return rows


def _notice(notice: Notice) -> Row:
    lead = ("! ", strong(WARN)) if notice.warning else ("› ", strong(INFO))
    return Row(notice.text, lead=lead, max_lines=3)


def _activity(state: State, now: float) -> Row:
    lead = text(phrases.spinner(now), " ")
    if state.progress and not state.stopping:
        return _progress(state.progress, lead=lead)
    return Row(_doing(state), lead=lead, max_lines=1)


def _progress(progress: Progress, lead: Part) -> Row:
    if not progress.total:
        return Row(progress.label, lead=lead, max_lines=1)
    share = progress.done / progress.total
    return Row(progress.label, lead, text(phrases.meter(share, 24), f" {share:4.0%}"), max_lines=1)


def _doing(state: State) -> str:
    work = state.work
    if state.stopping:
        return "Stopping, and putting back what was changed" if state.fixing else "Stopping"
    if work and work.running:
        steps = work.fix.plan.steps
        title = phrases.abridged(steps[work.running.index].title)
        return f"Step {work.running.index + 1} of {len(steps)}: {title}"
    if state.replay and state.replay.verifying:
        return "Running the command again to prove the fix"
    if state.replay:
        return "Running the command" + (", once: a dry run needs its output" * state.dry_run)
    return "Looking for the cause" if state.fresh_output else "Working"


def _consent(state: State, work: Work) -> Row:
    if reason := state.why_not_apply(work.fix):
        return Row(reason, lead=("› ", strong(INFO)), max_lines=2)
    if state.dry_run:
        return Row(("Dry run: nothing will be changed.", WARN), lead=("› ", strong(WARN)))
    index = state.question.index if isinstance(state.question, ApproveStep) else 0
    steps = work.fix.plan.steps
    title = phrases.abridged(steps[index].title)
    question = text((f"Run step {index + 1} of {len(steps)}? ", STRONG), title)
    if work.fix.risk is Risk.UNSAFE:
        return Row(question, ("? ", strong(WARN)), ("unsafe", strong(WARN)), max_lines=1)
    note = "" if work.started else ("nothing has changed yet", MUTED)
    return Row(question, ("? ", strong(INFO)), note, max_lines=1)


def _health(state: State) -> Row:
    if not state.problem:
        return Row("No fault found.", lead=("✓ ", strong(GOOD)))
    more = f"and {len(state.problems) - 1} more" if state.problems[1:] else ""
    note = joined((more, MUTED), key_cap("1", "shows the fix") if state.typing else "")
    return Row((state.problem.finding.title, BAD), ("✗ ", strong(BAD)), note, max_lines=2)
