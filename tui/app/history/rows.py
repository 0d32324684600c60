"""An earlier run as one line of a list, and in full."""

from collections.abc import Iterator

from cudafix.core.changes.history import RunRecord, RunState
from cudafix.core.model.units import human_size
from cudafix.tui.app.drawing.phrases import command_line, short_path
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import BAD, CODE, GOOD, INFO, MUTED, WARN, joined, text

_TONES = {
    RunState.APPLIED: GOOD,
    RunState.RUNNING: INFO,
    RunState.INTERRUPTED: WARN,
    RunState.UNREADABLE: BAD,
}


def run_line(run: RunRecord) -> Row:
    fixes = [fix for fix in run.fixes if fix.in_place] or run.fixes
    what = "; ".join(fix.title for fix in fixes) or command_line(run.command) or run.id
    when = (f"{run.started.astimezone():%b %d %H:%M}  ", MUTED)
    return Row(what, when, (run.state.value, _TONES.get(run.state, MUTED)), max_lines=1)


def run_rows(run: RunRecord) -> Iterator[Row]:
    if run.description:
        yield Row((run.description, WARN))
    if run.state is RunState.UNREADABLE:
        return
    yield Row(short_path(run.prefix), _label("Environment"))
    if run.command:
        yield Row((command_line(run.command), CODE), _label("Command"), max_lines=2)
    for number, fix in enumerate(run.fixes):
        glyph = ("✓ ", GOOD) if fix.in_place else ("- ", MUTED)
        about = joined(fix.title, (fix.cause, MUTED), ("" if fix.in_place else "put back", MUTED))
        yield Row(about, text(_label("" if number else "Fixes"), glyph))
    if run.size:
        yield Row(human_size(run.size), _label("Undo data"))


def _label(words: str) -> tuple[str, str]:
    return f"{words:<13}", MUTED
