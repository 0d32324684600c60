"""The Textual app: it fits itself to the terminal, and keeps the screen in step with the loop."""

import gc
import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.events import Event, Key, Paste
from textual.filter import LineFilter
from textual.screen import Screen

from cudafix.core.model.events import ChooseRecovery, Intent, Quit
from cudafix.tui.app.controls import MainScreen
from cudafix.tui.app.keys import working_keys
from cudafix.tui.app.session import Session
from cudafix.tui.app.terminal import clipboard
from cudafix.tui.app.terminal.ascii import AsciiOnly, terminal_is_utf8
from cudafix.tui.app.terminal.driver import SshDriver
from cudafix.tui.app.terminal.keyboard import Keyboard
from cudafix.tui.app.terminal.themes import REPLACED_THEMES, THEMES, opening_theme

_POLL_SECONDS = 0.05


class CudafixApp(App[None], inherit_bindings=False):
    TITLE = "cudafix"
    CSS_PATH = "app.tcss"
    BINDINGS = [Binding("ctrl+p", "command_palette", priority=True)]

    def __init__(self, session: Session) -> None:
        # Without ansi_color, Textual answers NO_COLOR with shades of grey.
        super().__init__(driver_class=SshDriver, ansi_color="NO_COLOR" in os.environ or None)
        self.session = session
        self.keyboard = Keyboard(self, self._handle_key)
        self.crash: Exception | None = None
        self.animation_level = "none"  # every frame would cross the connection
        self._extra_filters = [] if terminal_is_utf8() else [AsciiOnly()]
        self._recovery: tuple[ChooseRecovery, Screen[Any]] | None = None
        for theme in THEMES:
            self.register_theme(theme)
        for name in REPLACED_THEMES:
            self.unregister_theme(name)
        self.theme = opening_theme(os.environ, self.console.color_system, self.available_themes)

    def get_default_screen(self) -> MainScreen:
        self.main = MainScreen(self.session)
        return self.main

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_filters]

    def on_ready(self) -> None:
        """The frame is on screen by now, so the first view may take its time."""
        gc.enable()
        self.main.call_later(self._tick)
        self.run_worker(self.keyboard.deliver())
        self.main.set_interval(_POLL_SECONDS, self._tick)

    async def on_event(self, event: Event) -> None:
        if isinstance(event, Key | Paste) and not event.is_forwarded:
            self.keyboard.pressed.put_nowait(event)
        else:
            await super().on_event(event)

    async def _handle_key(self, event: Event) -> None:
        await self.main.draw()  # each key must find the screen as the last left it
        await super().on_event(event)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if screen is self.main:
            for key in working_keys(self.session.state):
                if key.about and key.action != "palette":
                    action = partial(self.main.run_action, key.action)
                    yield SystemCommand(f"{key.about}  ({key.key})", "", action)
        yield SystemCommand("Change the theme", "", self.action_change_theme)

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(text)
        if os.environ.get("TMUX"):
            self.run_worker(partial(clipboard.copy_through_tmux, text, os.environ), thread=True)
        elif os.environ.get("STY") and self._driver:
            self._driver.write(clipboard.screen_sequence(text))

    def _fatal_error(self) -> None:
        """Textual would print every local variable, and so perhaps a secret from the log."""
        self.crash = self._exception
        self.panic()

    async def _tick(self) -> None:
        if isinstance(self._driver, SshDriver):
            self._driver.check_line()
        self.session.poll()
        if self.session.finished:
            self.exit()
            return
        self._offer_recovery()
        await self.main.draw()

    def _offer_recovery(self) -> None:
        question = self.session.state.question
        if self._recovery and self._recovery[0] is not question:
            if self.screen is self._recovery[1]:  # another terminal answered
                self.pop_screen()
            self._recovery = None
        if isinstance(question, ChooseRecovery) and not self._recovery:
            from cudafix.tui.app.dialogs.questions import recovery

            dialog = recovery(question)
            self._recovery = question, dialog
            self.push_screen(dialog, self._recover)

    def _recover(self, answer: Intent | None) -> None:
        self.main.send(answer or Quit())
