"""Writing lines to a stream that may be ASCII, colourless or gone."""

import errno
import os
import re
import shutil
import sys
import textwrap
from typing import ClassVar, TextIO

from cudafix.core.logs.text import printable
from cudafix.core.system.redact import redact

_WIDEST_PROSE = 100
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# A space here keeps a quoted line from being a command to GitHub's runner.
_RUNNER_COMMAND = re.compile(r"(?m)^\s*:(?=:)|##(?=\[)")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class Console:
    """All text passes through here, so no secret and no terminal escape gets out."""

    # Standard output and standard error share one terminal, and so one passing line.
    _passing: ClassVar["tuple[Console, str] | None"] = None

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        terminal = bool(stream and stream.isatty())
        self.can_redraw = terminal and os.environ.get("TERM", "dumb") != "dumb"
        self._colour = self.can_redraw and not os.environ.get("NO_COLOR")
        self._width = min(shutil.get_terminal_size().columns, _WIDEST_PROSE) if terminal else 0

    def line(self, text: str = "", label: str = "", style: str = "") -> None:
        """`style` colours the label, or the text if there is no label."""
        label, text = _safe(label), _safe(text)
        styled = self._styled(label, style) + text if label else self._styled(text, style)
        if os.environ.get("GITHUB_ACTIONS"):
            styled = _RUNNER_COMMAND.sub(r"\g<0> ", styled)
        self.write(styled + "\n")

    def prose(self, text: str, label: str = "", style: str = "") -> None:
        """Wrapped on a terminal. In a file it stays on one line, where grep can find it."""
        # After a long label such as `error[cause]: `, a hanging indent would leave little room.
        indent = 4 if label.endswith("]: ") else len(label)
        room = self._width - indent - 1
        for paragraph in _safe(text).split("\n"):
            lines, taken = [paragraph], len(label) - indent
            if room - taken > 20 and not paragraph.startswith(" "):
                wrapper = textwrap.TextWrapper(
                    room, " " * taken, break_long_words=False, break_on_hyphens=False
                )
                lines = [line.lstrip() for line in wrapper.wrap(paragraph)]
            for line in lines or [""]:
                self.line(line, label, style)
                label = " " * indent

    def error(self, message: str) -> None:
        self.line(" ".join(message.split("\n")), "cudafix: ", "bold red")

    def prompt(self, text: str) -> None:
        self.write(self._styled(_safe(text), "bold"))

    def status(self, text: str) -> None:
        """A passing line, such as a progress bar, that the next output replaces."""
        text = _safe(text)[: shutil.get_terminal_size().columns - 1]
        if self.can_redraw and (self, text) != Console._passing:
            self.write(text)
            Console._passing = (self, text) if text else None

    @staticmethod
    def clear_status() -> None:
        if Console._passing:
            (console, _), Console._passing = Console._passing, None
            console.write("\r\x1b[K")

    def relay(self, lines: str) -> None:
        """A block of a command's output. Most need no more cleaning than this, which is fast."""
        lines = _COLOUR.sub("", lines) if "\x1b" in lines else lines
        is_clean = lines.replace("\n", "").replace("\t", "").isprintable()
        self.write(redact(lines if is_clean else printable(lines)))

    def write(self, text: str) -> None:
        if not self._stream:
            return
        self.clear_status()
        encoding = self._stream.encoding or "ascii"
        try:
            self._stream.write(text.encode(encoding, "replace").decode(encoding))
            self._stream.flush()
        except OSError as error:
            lost_result = self._stream is sys.stdout and error.errno in _NO_ROOM
            # The terminal or pipe is gone. The work goes on, and Python's last flush must not fail.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            self._stream = None
            if lost_result:
                raise

    def _styled(self, text: str, style: str) -> str:
        if not (self._colour and style):
            return text
        from rich.style import Style

        return Style.parse(style).render(text)


def _safe(text: str) -> str:
    return redact(printable(text))
