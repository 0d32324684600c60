"""Following a file that a command is writing to."""

import codecs
from pathlib import Path

_BLOCK = 1 << 20
_LONGEST_LINE = 1 << 16


class OutputTail:
    """It hands out whole lines, since half a secret or half an escape cannot be recognised."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.unfinished = ""  # a prompt, or a progress bar
        self.behind = False

    def lines(self) -> str:
        """Those completed since the last call, each with its line feed."""
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                block = file.read(_BLOCK)
        except FileNotFoundError:
            block = b""
        self._offset += len(block)
        self.behind = len(block) == _BLOCK
        text = self.unfinished + self._decoder.decode(block)
        whole, newline, self.unfinished = text.rpartition("\n")
        if len(self.unfinished) > _LONGEST_LINE:
            cut = max(text.rfind(" "), text.rfind("\r"), len(text) - 1000) + 1
            self.unfinished = text[cut:]
            return text[:cut] + "\n"
        return whole + newline
