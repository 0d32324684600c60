"""The Textual app: it fits itself to the terminal, and keeps the screen in step with the loop."""

import gc
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from textual.app import SystemCommand
from textual.binding import Binding
from textual.events import Event, Key, Paste
from textual.filter import LineFilter
from textual.screen import Screen

from cudafix.core.model.events import ApproveSubmission, ChooseRecovery, Intent, Question, Quit
from cudafix.tui.app.controls import MainScreen
from cudafix.tui.app.keys import working_keys
from cudafix.tui.app.session import Session
from cudafix.tui.app.terminal.ascii import AsciiOnly, terminal_is_utf8
from cudafix.tui.app.terminal.internals import SshApp, SshDriver
from cudafix.tui.app.terminal.keyboard import Keyboard
from cudafix.tui.app.terminal.themes import REPLACED_THEMES, THEMES, opening_theme
from cudafix.tui.output.steps import LONG_WORK_SECONDS

_POLL_SECONDS = 0.05


class CudafixApp(SshApp, inherit_bindings=False):
    TITLE = "cudafix"
    CSS_PATH = "frame.tcss"
    BINDINGS = [Binding("ctrl+p", "command_palette", priority=True)]

    def __init__(self, session: Session) -> None:
        # Without ansi_color, Textual answers NO_COLOR with shades of grey.
        super().__init__(driver_class=SshDriver, ansi_color="NO_COLOR" in os.environ or None)
        self.session = session
        self.keyboard = Keyboard(self, self._take_key)
        self.animation_level = "none"  # every frame would cross the connection
        self._extra_filters = [] if terminal_is_utf8() else [AsciiOnly()]
        self._asked: tuple[Question, Screen[Any]] | None = None
        self._busy_since = 0.0
        for theme in THEMES:
            self.register_theme(theme)
        for name in REPLACED_THEMES:
            self.unregister_theme(name)
        self.theme = opening_theme(os.environ, self.console.color_system, self.available_themes)
        self.stylesheet.set_variables(self.get_css_variables())
        self._has_drawn = False

    def refresh_css(self, animate: bool = True) -> None:
        """Choosing the opening theme would otherwise parse every style a second time."""
        if self._has_drawn:
            super().refresh_css(animate)

    def get_default_screen(self) -> MainScreen:
        self.main = MainScreen(self.session)
        return self.main

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_filters]

    def on_ready(self) -> None:
        """The frame is on screen by now, so the first view may take its time."""
        gc.enable()
        self._has_drawn = True
        self.stylesheet.read(Path(__file__).with_name("views.tcss"))
        self.stylesheet.parse()
        self.app_resume_signal.subscribe(self, lambda _: self.refresh(layout=True))
        self.main.call_later(self._tick)
        self.run_worker(self.keyboard.deliver())
        self.main.set_interval(_POLL_SECONDS, self._tick)

    async def on_event(self, event: Event) -> None:
        if isinstance(event, Key | Paste) and not event.is_forwarded:
            self.keyboard.pressed.put_nowait(event)
        else:
            await super().on_event(event)

    async def _take_key(self, event: Event) -> None:
        await self.main.draw()  # each key must find the screen as the last left it
        await super().on_event(event)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if screen is self.main:
            for key in working_keys(self.session.state):
                if key.about and key.action != "palette":
                    action = partial(self.main.run_action, key.action)
                    yield SystemCommand(f"{key.about}  ({key.key})", "", action)
        yield SystemCommand("Change the theme", "", self.action_change_theme)

    async def _tick(self) -> None:
        self.check_line()
        self.session.poll()
        if self.session.finished:
            self.exit()
            return
        self._show_question()
        self._ring_after_long_work()
        await self.main.draw()

    def _ring_after_long_work(self) -> None:
        if self.session.state.busy:
            self._busy_since = self._busy_since or monotonic()
        elif self._busy_since:
            if monotonic() - self._busy_since > LONG_WORK_SECONDS:
                self.bell()
            self._busy_since = 0

    def _show_question(self) -> None:
        question = self.session.state.question
        if self._asked and self._asked[0] is not question:
            if self.screen is self._asked[1]:  # another terminal answered
                self.pop_screen()
            self._asked = None
        if isinstance(question, ChooseRecovery | ApproveSubmission) and not self._asked:
            from cudafix.tui.app.dialogs.questions import loops_question

            self._asked = question, loops_question(question)
            self.push_screen(self._asked[1], self._answer)

    def _answer(self, answer: Intent | None) -> None:
        self.main.send(answer or Quit())
