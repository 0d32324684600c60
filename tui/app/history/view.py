"""The runs that changed something, newest first."""

from asyncio import to_thread

from textual import work
from textual.app import ComposeResult
from textual.widget import Widget

from cudafix.core.changes.history import RunRecord, list_runs
from cudafix.core.model.errors import CudafixError
from cudafix.core.model.units import human_size
from cudafix.tui.app.drawing.menu import Menu
from cudafix.tui.app.drawing.pane import Pane, TextPane
from cudafix.tui.app.drawing.phrases import counted
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import MUTED, joined
from cudafix.tui.app.drawing.view import View
from cudafix.tui.app.history.rows import run_line, run_rows
from cudafix.tui.app.state import State

_ABOUT = (
    "Every run that applied a fix, in any environment. Undo puts back each file that the run "
    "changed, and refuses if something else has changed them since.\n"
    "`cudafix history --prune` frees the room that undo data takes."
)
_NONE_YET = "No fix has been applied yet. Each one will be listed here, ready to be undone."


class HistoryView(View):
    def compose(self) -> ComposeResult:
        self._runs: tuple[RunRecord, ...] = ()
        self._listed_at: object = None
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
        moment = (state.report, state.busy)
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
            self._runs, absence = await to_thread(list_runs), _NONE_YET
        except (CudafixError, OSError) as error:
            self._runs, absence = (), f"The history cannot be read: {error}"
        size = sum(run.size for run in self._runs)
        room = f"{human_size(size)} of undo data" if size else ""
        self._list.head("Runs", joined((counted(len(self._runs), "run"), MUTED), (room, MUTED)))
        self._menu.offer([run_line(run) for run in self._runs], self._menu.highlighted or 0)
        self._details.show([Row((absence, MUTED))])
        self.on_option_list_option_highlighted()
