"""Everything that relies on Textual's private names, each of which PRIVATE_NAMES lists.

They make the app outlive a dropped connection, copy through a multiplexer and crash in private.
"""

import base64
import io
import os
import select
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from textual.app import App
from textual.drivers.linux_driver import LinuxDriver

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


PRIVATE_NAMES = {
    App: ("_driver", "_exception", "_fatal_error"),
    LinuxDriver: ("_app", "_file", "_loop", "_must_signal_resume", "_sigcont_application"),
}
_SCREEN_CHUNK = 76  # screen drops longer pass-through strings
_TMUX_SECONDS = 3


class SshApp(App[None], inherit_bindings=False):
    crash: Exception | None = None

    def check_line(self) -> None:
        if isinstance(self._driver, SshDriver):
            self._driver.check_line()

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(text)
        if os.environ.get("TMUX"):
            self.run_worker(partial(copy_through_tmux, text, os.environ), thread=True)
        elif os.environ.get("STY") and self._driver:
            self._driver.write(screen_sequence(text))

    def _fatal_error(self) -> None:
        """Textual would print every local variable, and so perhaps a secret from the log."""
        self.crash = self._exception
        self.panic()


class _LossyOutput(io.FileIO):
    """A failed write would end Textual's writer thread, and the app would wait for it forever."""

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except OSError:
            return memoryview(data).nbytes


class SshDriver(LinuxDriver):
    def start_application_mode(self) -> None:
        assert sys.__stderr__ is not None
        raw = _LossyOutput(sys.__stderr__.fileno(), "w", closefd=False)
        self._file = io.TextIOWrapper(io.BufferedWriter(raw), sys.__stderr__.encoding, "replace")
        for number in (signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, lambda *_: self._leave())
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def _sigcont_application(self, *_: object) -> None:
        """A hang-up comes with SIGCONT. Resuming then would leave a reader that never ends."""
        if self._must_signal_resume:
            super()._sigcont_application()

    def run_input_thread(self) -> None:
        while not self.exit_event.is_set():
            # A key of a legacy encoding is dropped, where Textual would crash on it.
            with suppress(UnicodeDecodeError):
                try:
                    super().run_input_thread()
                except OSError:
                    self._leave()
                    return

    def check_line(self) -> None:
        """For a terminal that goes with no signal, as under nohup or setsid."""
        line = select.poll()
        line.register(self.fileno, select.POLLHUP)
        if line.poll(0):
            self._leave()

    def _leave(self) -> None:
        self._loop.call_soon_threadsafe(self._app.exit)


def screen_sequence(words: str) -> str:
    """OSC 52, wrapped so that GNU screen hands it on to the real terminal."""
    request = f"\x1b]52;c;{base64.b64encode(words.encode()).decode()}\a"
    chunks = (request[at : at + _SCREEN_CHUNK] for at in range(0, len(request), _SCREEN_CHUNK))
    return "".join(f"\x1bP{chunk}\x1b\\" for chunk in chunks)


def copy_through_tmux(words: str, environ: Mapping[str, str]) -> None:
    """By default tmux ignores a program's OSC 52, but sends one for its own buffers."""
    from cudafix.core.system.process import capture

    # tmux reads a final semicolon as the end of its command.
    argument = words.removesuffix(";") + "\\;" if words.endswith(";") else words
    capture(["tmux", "set-buffer", "-w", "--", argument], environ, _TMUX_SECONDS)
