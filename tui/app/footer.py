"""The bottom lines: notices, what is happening or being asked, and the keys that matter now."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from textual.content import Content
from textual.style import Style

from cudafix.core.model.events import ApproveStep, Notice, Progress
from cudafix.core.model.finding import Finding
from cudafix.core.model.plan import Risk
from cudafix.core.model.units import human_size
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
    key_cap,
    strong,
    text,
)
from cudafix.tui.app.keys import Key
from cudafix.tui.app.state import State, Tab, Work
from cudafix.tui.output.steps import download_size, progress_count

_NOTICES_SHOWN = 3


def status_rows(state: State, now: float, prompt: str = "") -> list[Row]:
    """`prompt` is an unfinished line on which the running command has gone quiet."""
    rows = [_notice(notice) for notice in state.notices[-_NOTICES_SHOWN:]]
    if state.replay and state.view != "cause":
        rows += [_spotted(finding) for finding in state.spotted[-1:]]
    if state.error:
        rows.append(Row((state.error, BAD), lead=("✗ ", strong(BAD)), max_lines=4))
    elif prompt and state.running and not state.stopping:
        waiting = text(("It may be waiting for input: ", WARN), prompt)
        rows.append(Row(waiting, ("? ", strong(WARN)), key_cap("i", "answers"), max_lines=1))
    elif state.busy:
        rows.append(_activity(state, now))
    elif state.fixing and state.tab is not Tab.CAUSE:
        rows.append(Row("A fix is waiting for you", ("? ", strong(WARN)), key_cap("1", "shows it")))
    elif state.work and not state.work.attempt and state.view == "fix" and not state.ended:
        rows.append(_consent(state, state.work))
    elif state.tab is Tab.MACHINE and state.report:
        rows.append(_health(state))
    return rows


def _notice(notice: Notice) -> Row:
    lead = ("! ", strong(WARN)) if notice.warning else ("› ", strong(INFO))
    return Row(notice.text, lead=lead, max_lines=3)


def _spotted(finding: Finding) -> Row:
    return Row((finding.title, WARN), ("! ", strong(WARN)), (finding.cause, MUTED), max_lines=1)


def _activity(state: State, now: float) -> Row:
    lead = text(phrases.spinner(now), " ")
    if state.progress and not state.stopping:
        return _progress(state.progress, lead=lead)
    return Row(_doing(state), lead=lead, max_lines=1)


def _progress(progress: Progress, lead: Part) -> Row:
    if not progress.total:
        return Row(progress.label, lead=lead, max_lines=1)
    meter = phrases.meter(progress.done / progress.total, 16)
    return Row(progress.label, lead, text(f"{progress_count(progress)} ", meter), max_lines=1)


def _doing(state: State) -> str:
    work = state.work
    if state.stopping:
        return "Stopping, and putting back what was changed" if state.can_roll_back else "Stopping"
    if state.search and state.searching:
        return state.search.activity or state.search.title
    if work and work.running:
        steps = work.fix.plan.steps
        title = phrases.abridged(steps[work.running.index].title)
        return f"Step {work.running.index + 1} of {len(steps)}: {title}"
    if state.replay and work and work.proven:
        return "The fix is proven, and stays even if you stop the command"
    if state.replay and state.replay.verifying:
        return "Running the command again to prove the fix"
    if state.replay:
        again = "once: a dry run needs its output" if state.dry_run else "and again after a fix"
        return f"Running the command for real, {again}"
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
    size = 0 if work.started else download_size(work.fix.plan)
    unchanged = "" if work.started or state.kept else "nothing has changed yet"
    note: Part = (f"downloads {human_size(size)}", WARN) if size else (unchanged, MUTED)
    if work.fix.risk is Risk.UNSAFE:
        note = joined(note if size else "", ("unsafe", strong(WARN)))
        return Row(question, ("? ", strong(WARN)), note, max_lines=1)
    return Row(question, ("? ", strong(INFO)), note, max_lines=1)


def _health(state: State) -> Row:
    if not state.problem:
        return Row("No fault found.", lead=("✓ ", strong(GOOD)))
    more = f"and {len(state.problems) - 1} more" if state.problems[1:] else ""
    note = joined((more, MUTED), key_cap("1", "shows the fix") if state.typing else "")
    return Row((state.problem.finding.title, BAD), ("✗ ", strong(BAD)), note, max_lines=2)


_ALWAYS_SHOWN = 2  # help and quit


def key_row(keys: Sequence[Key], width: int) -> Row:
    """The last of the other keys give way where the line is too short."""
    hints = [_hint(key) for key in keys]
    while _line(hints).cell_length > width and len(hints) > _ALWAYS_SHOWN:
        del hints[-_ALWAYS_SHOWN - 1]
    return Row(_line(hints), max_lines=1)


def _hint(key: Key) -> Content:
    hint = key_cap(key.key, key.label)
    return hint.stylize(Style.from_meta({"@click": f"screen.{key.action}"})) if key.action else hint


def _line(hints: Sequence[Content]) -> Content:
    return joined(*hints, separator="   ")


_QUIET_SECONDS = 1.5
_LONGEST_PROMPT = 400
_ASKS = re.compile(r"[:?>\])]\s*$")
_SECRET = re.compile(r"password|passphrase|token|secret|key", re.IGNORECASE)


def waiting_prompt(output: Path, now: float) -> str:
    """The unfinished last line, if it reads as a question and nothing has followed it."""
    try:
        with open(output, "rb") as file:
            status = os.fstat(file.fileno())
            file.seek(max(0, status.st_size - _LONGEST_PROMPT))
            line = file.read(_LONGEST_PROMPT).rpartition(b"\n")[2].decode(errors="replace")
    except OSError:
        return ""
    is_progress_bar = "\r" in line
    quiet = now - status.st_mtime >= _QUIET_SECONDS
    return line.strip() if quiet and not is_progress_bar and _ASKS.search(line) else ""


def asks_for_secret(prompt: str) -> bool:
    return bool(_SECRET.search(prompt))
