"""The box for the failing command, with recent commands and the other ways to start."""

import os
from asyncio import to_thread

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input

from cudafix.tui.app.drawing.menu import Menu
from cudafix.tui.app.drawing.pane import Pane
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import CODE, MUTED, safe
from cudafix.tui.app.start.shell_history import recent_commands
from cudafix.tui.app.state import State
from cudafix.tui.last_failure import failed_command

_WAYS = {
    "Open a saved log…": "start('log')",
    "Paste a log…": "start('paste')",
    "Switch environment…": "start('environment')",
}
# No command starts with these, so in an empty box they keep their meaning.
_KEYS_OF_THE_APP = frozenset("1234?q:")
_RECENT_WHEN_SHORT, _RECENT_WHEN_TALL = 2, 6


class CommandBox(Input):
    def check_consume_key(self, key: str, character: str | None) -> bool:
        passes_through = not self.value and character in _KEYS_OF_THE_APP
        return not passes_through and super().check_consume_key(key, character)

    def on_key(self, event: events.Key) -> None:
        if event.is_printable and not self.check_consume_key(event.key, event.character):
            event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        """Several lines are a log, which the screen takes."""
        if len(event.text.strip().splitlines()) > 1:
            event.prevent_default()


class Launcher(Pane):
    BINDINGS = [Binding("down", "to_menu")]

    def __init__(self) -> None:
        about = (
            "Type the command that fails. cudafix runs it to find the cause, side effects and all, "
            "and again after a fix. A recent command is only put in the box: nothing runs until "
            "you press enter there.\n"
            "The name of a log file, or a pasted log, works here too."
        )
        super().__init__("Just failed" if failed_command() else "What fails?", about)
        self.box = CommandBox(
            placeholder=safe(failed_command()) or "type the failing command, or paste its output",
            compact=True,
            select_on_focus=False,
        )
        self.box.cursor_blink = False
        self._menu = Menu(id="ways")
        self._history: list[str] = []
        self._limit = _RECENT_WHEN_SHORT

    def compose(self) -> ComposeResult:
        yield self.box
        yield self._menu

    def on_mount(self) -> None:
        self._read_history()

    def draw(self, state: State) -> None:
        self.display = state.needs_input or state.typing or state.picking
        self._limit = _RECENT_WHEN_TALL if state.tall else _RECENT_WHEN_SHORT
        self._offer()

    def action_to_menu(self) -> None:
        self._menu.highlighted = 0
        self._menu.focus()

    def on_input_changed(self) -> None:
        self._offer()

    def on_descendant_blur(self) -> None:
        self._offer()

    async def on_option_list_option_selected(self, event: Menu.OptionSelected) -> None:
        event.stop()
        recent = self._recent()
        self.box.focus()
        if event.option_index < len(recent):
            self.box.value = recent[event.option_index]
            self.box.cursor_position = len(self.box.value)
        else:
            await self.screen.run_action([*_WAYS.values()][event.option_index - len(recent)])

    @work
    async def _read_history(self) -> None:
        self._history = await to_thread(recent_commands, os.environ)
        self._offer()

    def _recent(self) -> list[str]:
        return [line for line in self._history if self.box.value in line][: self._limit]

    def _offer(self) -> None:
        recent = [Row((line, CODE), note=("recent", MUTED), max_lines=1) for line in self._recent()]
        current = (self._menu.highlighted or 0) if self._menu.has_focus else None
        self._menu.offer([*recent, *map(Row, _WAYS)], current)
