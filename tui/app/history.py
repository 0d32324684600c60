"""The runs that changed this environment, newest first, to be undone or saved as a script."""

import os
from asyncio import to_thread
from collections.abc import Iterator
from pathlib import Path

from textual import work
from textual.app import ComposeResult
from textual.widget import Widget

from cudafix.core.changes.export import as_dockerfile, as_script
from cudafix.core.changes.history import RunRecord, RunState, exported, list_runs
from cudafix.core.model.errors import CudafixError
from cudafix.core.model.events import Intent
from cudafix.core.model.fact import known
from cudafix.core.model.units import human_size
from cudafix.tui.app.dialogs.boxes import ChoiceDialog, LineDialog
from cudafix.tui.app.dialogs.questions import confirm_undo
from cudafix.tui.app.display import Display
from cudafix.tui.app.drawing.menu import Menu
from cudafix.tui.app.drawing.pane import Pane, TextPane, View
from cudafix.tui.app.drawing.phrases import short_path
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import BAD, CODE, GOOD, INFO, MUTED, WARN, joined, text
from cudafix.tui.app.fix.result import changed_rows
from cudafix.tui.app.state import State
from cudafix.tui.output.steps import command_line, counted

_ABOUT = (
    "Every run that applied a fix to this environment. Undo puts back each file that the run "
    "changed, and refuses if something else has changed them since.\n"
    "`cudafix history --prune` frees the disk space of the undo data."
)
_NONE_YET = "No fix has been applied to this environment yet."


class HistoryView(View):
    def compose(self) -> ComposeResult:
        self._runs: tuple[RunRecord, ...] = ()
        self._listed_at: object = None
        self._prefix: Path | None = None
        self._menu = Menu()
        self._list = Pane("Runs", _ABOUT, id="runs")
        self._details = TextPane("History", _ABOUT, id="run")
        with self._list:
            yield self._menu
        yield self._details

    @property
    def chosen(self) -> RunRecord | None:
        number = self._menu.highlighted
        return None if number is None else self._runs[number]

    def draw(self, state: State) -> None:
        self._prefix = state.snapshot.prefix if state.snapshot else None
        moment = (state.report, state.busy, self._prefix)
        if moment != self._listed_at:
            self._listed_at = moment
            self._load()

    def on_show(self) -> None:
        self._load()

    def first_focus(self, state: State) -> Widget:
        return self._menu

    def on_option_list_option_highlighted(self) -> None:
        if run := self.chosen:
            self._details.head("Run", (run.id, MUTED))
            self._details.show(run_rows(run))

    @work(exclusive=True)
    async def _load(self) -> None:
        try:
            self._runs = await to_thread(list_runs, self._prefix) if self._prefix else ()
            elsewhere = len(await to_thread(list_runs)) - len(self._runs)
            absence = _NONE_YET + " `s` switches to another, which has some." * bool(elsewhere)
        except (CudafixError, OSError) as error:
            self._runs, elsewhere, absence = (), 0, f"The history cannot be read: {error}"
        size = sum(run.size for run in self._runs)
        room = f"{human_size(size)} of undo data" if size else ""
        others = f"{elsewhere} more in other environments" if elsewhere else ""
        notes = (counted(len(self._runs), "run"), room, others)
        self._list.head("Runs", joined(*((note, MUTED) for note in notes)))
        self._menu.offer([run_line(run) for run in self._runs], self._menu.highlighted or 0)
        self._details.show([Row((absence, MUTED))])
        self.on_option_list_option_highlighted()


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
        about = joined(
            fix.title, (fix.cause, MUTED), ("" if fix.in_place else "rolled back", MUTED)
        )
        yield Row(about, text(_label("" if number else "Fixes"), glyph))
    if run.size:
        yield Row(human_size(run.size), _label("Undo data"))


def _label(words: str) -> tuple[str, str]:
    return f"{words:<13}", MUTED


def undo_question(screen: Display) -> ChoiceDialog[Intent | None] | None:
    """About the run that is chosen in the history, or else this one."""
    view, report = screen.stage.view, screen.state.report
    if isinstance(view, HistoryView):
        run = view.chosen
        if run and run.can_undo:
            return confirm_undo(run.id, list(run_rows(run)))
        screen.tell(
            f"That run is {run.state.value}: nothing to undo." if run else "No run to undo."
        )
    elif report:
        return confirm_undo(report.run_id, list(changed_rows(screen.state.kept)))
    return None


async def save_fix(screen: Display) -> None:
    """That of the chosen run, the one under review, or else those that this run kept."""
    view, state = screen.stage.view, screen.state
    run_id = state.report.run_id if state.report else ""
    work = state.work if state.view == "fix" else None
    plan = work.fix.plan if work and work.attempt not in state.kept else None
    if isinstance(view, HistoryView):
        run_id = view.chosen.id if view.chosen else ""
    if not (plan or run_id):
        screen.tell("There is no fix to save.")
        return

    def contents(for_docker: bool) -> str:
        if not plan:
            return exported(run_id, "dockerfile" if for_docker else "script")
        target = known(state.snapshot.target) if state.snapshot else None
        return (as_dockerfile if for_docker else as_script)(plan, target, state.request.cwd)

    def write(name: str | None) -> None:
        if not name:
            return
        path = state.request.cwd / os.path.expanduser(name)
        try:
            lines = contents("dockerfile" in path.name.lower())
            with open(path, "x", encoding="utf-8") as file:
                file.write(lines)
            screen.tell(f"Saved as {short_path(path)}.")
        except (CudafixError, OSError) as error:
            screen.tell(f"It was not saved: {error}", warning=True)

    hint = ("enter", "save (as Dockerfile lines, if the name says so)")
    await screen.app.push_screen(LineDialog("Save the fix as", hint, value="fix.sh"), write)
