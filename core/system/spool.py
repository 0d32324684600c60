"""The private file that keeps a command's output, and that viewers follow as it grows."""

import contextlib
import os
from pathlib import Path
from typing import BinaryIO

from cudafix.core.system.folders import make_private


def open_spool(path: Path) -> BinaryIO:
    make_private(path.parent)
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab", buffering=0)


def append_output(spool: BinaryIO, block: bytes) -> None:
    """A full disk loses the note, and stops nothing."""
    with contextlib.suppress(OSError):
        spool.write(block)
