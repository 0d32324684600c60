"""The top lines: the machine at a glance, the command, and the tabs."""

from textual.content import Content
from textual.style import Style

from cudafix.core.model.fact import known
from cudafix.core.model.outcome import Verdict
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
    chip,
    joined,
    text,
)
from cudafix.tui.app.state import State, Tab

_VERDICTS = {
    Verdict.HEALTHY: ("✓ healthy", GOOD),
    Verdict.FIXED: ("✓ fixed", GOOD),
    Verdict.FAILING: ("✗ failing", BAD),
}


def banner_row(state: State) -> Row:
    mode = chip("DRY RUN", WARN) if state.dry_run else ""
    return Row(_machine(state), lead=text(chip("cudafix", GOOD), " "), note=mode, max_lines=1)


def subject_rows(state: State, now: float) -> list[Row]:
    target = known(state.snapshot.target) if state.snapshot else None
    where = f"{target.kind.value} {target.prefix.name}" if target else ""
    return [
        Row(_subject(state), note=joined(*_timing(state, now), (where, MUTED)), max_lines=1),
        Row(text(*(_tab(tab, state) for tab in Tab)), note=_verdict(state), max_lines=1),
    ]


def _machine(state: State) -> Content:
    if state.snapshot is None:
        return text(("reading the machine…", MUTED))
    from cudafix.tui.app.frame.glance import glance

    return glance(state.snapshot)


def _subject(state: State) -> Content:
    if state.command:
        variables = state.report.command_variables if state.report else {}
        return text((" $ ", INFO), (phrases.command_line(state.command, variables), STRONG))
    if state.request.logs:
        logs = [log.name for log in state.report.logs] if state.report else state.request.logs
        return text((" log ", INFO), (", ".join(map(phrases.short_path, logs)), STRONG))
    return text((" No command yet: showing this machine", MUTED))


def _timing(state: State, now: float) -> list[Part]:
    if state.replay:
        return [("running", INFO), (phrases.duration(now - state.replay.started), MUTED)]
    if state.replayed:
        return [phrases.ending(state.replayed), (phrases.duration(state.replayed.seconds), MUTED)]
    return []


def _tab(tab: Tab, state: State) -> Content:
    number = list(Tab).index(tab) + 1
    name = "Fix" if tab is Tab.CAUSE and state.work else tab.value.title()
    if tab is state.tab:
        label = chip(f"{number} {name}", INFO)
    else:
        label = text((f" {number} ", INFO), f"{name} ")
    return text(label.stylize(Style.from_meta({"@click": f"screen.show('{tab.value}')"})), " ")


def _verdict(state: State) -> Part:
    if not state.report or state.fresh_output or state.fixing:
        return ""
    words, tone = _VERDICTS[state.report.verdict]
    return words, f"{STRONG} {tone}"
