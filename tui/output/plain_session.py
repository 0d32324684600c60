"""Following a running loop in plain lines, until it ends or the terminal goes."""

import os
import select
import signal
import sys
import time
from types import FrameType

from cudafix.core.model.errors import ExitStatus
from cudafix.core.model.events import (
    Answered,
    Connection,
    Ended,
    Event,
    Keep,
    Question,
    Quit,
    TypeText,
)
from cudafix.tui.output.console import Console
from cudafix.tui.output.plain_progress import PlainProgress
from cudafix.tui.output.plain_prompts import Prompts
from cudafix.tui.output.steps import LONG_WORK_SECONDS

_POLL_SECONDS = 0.03


class PlainSession:
    def __init__(self, connection: Connection, asks: bool, owns_the_work: bool = True) -> None:
        """A view that only watches someone else's work never cancels it unasked."""
        self._connection = connection
        self._asks = asks
        self._owns_the_work = owns_the_work
        self._console = Console(sys.stderr)
        self._progress = PlainProgress(self._console)
        self.prompts = Prompts(Console(sys.stdout), self._progress)
        self._signals: list[int] = []
        self._ended: Ended | None = None
        self._last_typed = time.monotonic()
        self._leaving = self._quit_sent = self._deciding = False

    def follow(self) -> Ended | None:
        """None when the work was left running."""
        # Handled rather than ignored, so that commands inherit the default.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._note_signal)
        while not (self._ended or self._leaving):
            self._show(self._connection.events())
            behind = self._progress.pump()
            if not self._ended:
                self._listen(0 if behind else _POLL_SECONDS)
            while self._signals:
                self._on_signal(self._signals.pop())
        self._connection.close()
        return self._ended

    def _note_signal(self, number: int, frame: FrameType | None) -> None:
        self._signals.append(number)

    def _show(self, events: list[Event]) -> None:
        question: Question | None = None
        for event in events:
            self._progress.show(event)
            if isinstance(event, Question):
                question = event
            elif isinstance(event, Answered):
                question = self.prompts.question = None
            elif isinstance(event, Ended):
                self._ended = event
        if question and not self._asks:
            self._console.prose(
                "The run waits for an answer: start cudafix in a terminal.", "note: "
            )
            self._leaving = True
        elif question and (intent := self.prompts.ask(question)):
            self._connection.send(intent)
        if (question or self._ended) and self._console.can_redraw:
            self._console.write("\a" * (time.monotonic() - self._last_typed > LONG_WORK_SECONDS))

    def _listen(self, seconds: float) -> None:
        if not self._asks:
            time.sleep(seconds)
            return
        if not select.select([0], [], [], seconds)[0]:
            return
        try:
            typed = os.read(0, 4096).decode(errors="replace")
        except OSError:
            typed = ""
        if typed:
            self._on_line(typed)
        elif self.prompts.question and os.isatty(0):
            self._quit()
        elif not os.isatty(0):
            self._leaving = True

    def _on_line(self, typed: str) -> None:
        self._last_typed = time.monotonic()
        if self._deciding:
            self._deciding = False
            self._leaving = typed.strip().lower().startswith("l")
            if typed.strip().lower().startswith("c"):
                self._quit()
            elif typed.strip().lower().startswith("k") and self._progress.proving:
                self._connection.send(Keep())
        elif self.prompts.question:
            if intent := self.prompts.answer(typed):
                self._connection.send(intent)
        elif self._progress.command_running:
            self._connection.send(TypeText(typed))

    def _on_signal(self, number: int) -> None:
        working = self._progress.fix and not self.prompts.question
        if number == signal.SIGHUP and not self._asks and self._owns_the_work:
            return  # approved work goes on, and its report may be going to a file
        if number == signal.SIGHUP or not (self._asks or self._owns_the_work):
            self._leaving = True
        elif number == signal.SIGINT and self._asks and working and not self._deciding:
            self._deciding = True
            keep = "[k] it works, keep it, " if self._progress.proving else ""
            self._console.prompt(f"\n{keep}[l] leave it running, [c] roll back, [w] watch: ")
        elif self._quit_sent and not self._progress.any_fix_started:
            raise KeyboardInterrupt
        else:
            self._quit()

    def _quit(self) -> None:
        self._quit_sent = True
        self._connection.send(Quit())
        if self._progress.fix:
            self._console.line("Stopping and rolling back; this does not take long.", "\nnote: ")

    def exit_status(self, ended: Ended) -> int:
        stopped = self._quit_sent and ended.status == ExitStatus.PROBLEM_REMAINS
        return ExitStatus.INTERRUPTED if stopped else ended.status
