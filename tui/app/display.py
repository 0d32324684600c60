"""The screen's frame, kept in step with the session's state."""

import asyncio
from dataclasses import replace
from time import time
from typing import Any

from textual.app import ComposeResult
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input

from cudafix.core.model.events import Notice
from cudafix.tui.app.drawing.phrases import SPINS_A_SECOND
from cudafix.tui.app.drawing.rows import Sheet
from cudafix.tui.app.frame.header import banner_row, subject_rows
from cudafix.tui.app.frame.key_bar import key_row
from cudafix.tui.app.frame.status import status_rows
from cudafix.tui.app.keys import hinted_keys
from cudafix.tui.app.log.prompt import waiting_prompt
from cudafix.tui.app.session import Session
from cudafix.tui.app.stage import Stage
from cudafix.tui.app.state import State

WIDE, WIDEST, TALL = 120, 150, 36


class Display(Screen[None]):
    AUTO_FOCUS = ""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.stage = Stage()
        self._banner, self._subject = Sheet(id="banner"), Sheet(id="subject")
        self._status, self._keys = Sheet(id="status"), Sheet(id="keys")
        self._drawn: tuple[State, int] | None = None
        self._drawing = asyncio.Lock()
        self._automatic_focus: Widget | None = None

    @property
    def state(self) -> State:
        return self.session.state

    @property
    def prompt(self) -> str:
        running = self.state.running
        return waiting_prompt(running.output, time()) if running else ""

    def compose(self) -> ComposeResult:
        self._measure()
        self._draw_frame()
        yield from (self._banner, self._subject, self.stage, self._status, self._keys)

    def change(self, **fields: Any) -> None:
        self.session.state = replace(self.state, **fields)
        self.call_later(self.draw)

    def tell(self, words: str, *, warning: bool = False) -> None:
        self.change(notices=(Notice(words, warning),))

    async def draw(self) -> None:
        """Does nothing while the state is the same and nothing is being timed."""
        async with self._drawing:
            state = self.state
            moment = int(time() * SPINS_A_SECOND) if state.busy else 0
            if self._drawn and self._drawn[0] is state and self._drawn[1] == moment:
                return
            self._drawn = state, moment
            self._place_focus(await self.stage.draw(state), state)
            self._draw_frame()

    def on_resize(self) -> None:
        self._measure()
        if self._drawn:
            self.change()

    def watch_focused(self, focused: Widget | None) -> None:
        typing, picking = isinstance(focused, Input), bool(focused and focused.id == "ways")
        if focused and (typing, picking) != (self.state.typing, self.state.picking):
            self.change(typing=typing, picking=picking)

    def _measure(self) -> None:
        width, height = self.app.size
        self.session.state = replace(self.state, wide=width >= WIDE, tall=height >= TALL)
        self.set_class(width >= WIDE, "-wide")
        self.set_class(width >= WIDEST and height >= TALL, "-widest")
        self.set_class(height >= TALL, "-tall")

    def _draw_frame(self) -> None:
        state, now = self.state, time()
        self._banner.show([banner_row(state)])
        self._subject.show(subject_rows(state, now))
        self._status.show(status_rows(state, now, self.prompt))
        self._keys.show([key_row(hinted_keys(state), self.app.size.width - 2)])

    def _place_focus(self, new_view: bool, state: State) -> None:
        """The keyboard follows what matters most, until the user moves it."""
        assert self.stage.view is not None
        wanted = self.stage.view.first_focus(state)
        holder = self.focused
        lost = not holder or not all(node.display for node in holder.ancestors_with_self)
        if new_view or lost or state.typing or holder is self._automatic_focus:
            self._automatic_focus = wanted
            self.set_focus(wanted, scroll_visible=False)
