"""Where a Python program failed, from the end of its output."""

import re
from dataclasses import dataclass
from pathlib import Path

from cudafix.core.logs.scan import tail

_START = re.compile(r"Traceback \(most recent call last\)")
_FRAME = re.compile(r'File "([^"]+)", line (\d+), in (\S+)(?:\n(?!File ")(.*))?')
_INSTALLED = re.compile(r"/(?:site|dist)-packages/|/lib(?:64)?/python\d|/bin/[\w-]+$|^<frozen ")


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str
    source: str = ""

    @property
    def is_users(self) -> bool:
        return not _INSTALLED.search(self.file)


@dataclass(frozen=True)
class Traceback:
    frames: tuple[Frame, ...] = ()  # outermost first
    line: int = 0  # of the log, where it begins
    text: str = ""  # from there on, or the log's last lines where it has no traceback

    def is_earlier_than(self, other: "Traceback") -> bool:
        """By the user's own lines, which no fix moves. In a loop, the output tells instead."""
        ours, theirs = ([f for f in each.frames if f.is_users] for each in (self, other))
        for one, two in zip(ours, theirs, strict=False):
            if (one.file, one.function) != (two.file, two.function):
                break
            if one.line != two.line:
                is_import = one.source.startswith(("import ", "from "))
                return one.line < two.line and (is_import or self.line <= other.line)
        return False


def last_traceback(log: Path) -> Traceback:
    """A launcher prints one of its own after its worker's, so the user's frames decide."""
    passage = tail(log)
    text = passage.lined
    starts = [found.start() for found in _START.finditer(text)]
    found = []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        rows = _FRAME.findall(text, start, end)
        found.append((start, end, tuple(Frame(f, int(n), name, code) for f, n, name, code in rows)))
    if not found:
        return Traceback(text=text[-2000:])
    start, end, frames = max(found[::-1], key=lambda each: any(f.is_users for f in each[2]))
    return Traceback(frames, passage.line_number(start), text[start:end])
