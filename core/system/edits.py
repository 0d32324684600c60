"""Planning an edit of a user's file, so that every other byte of it stays as it is."""

import os
from collections.abc import Mapping
from pathlib import Path

from cudafix.core.model.plan import WriteFile
from cudafix.core.system.reading import read_bytes, real


def exact_text(path: Path) -> str:
    """Encodes back to the same bytes, whatever the file's encoding and line ends."""
    return os.fsdecode(read_bytes(path))


def edit_file(title: str, path: Path, content: str) -> WriteFile:
    """A link is followed, so that it stays a link."""
    return WriteFile(title, real(path), content, before=exact_text(path))


def edit_lines(title: str, path: Path, lines: Mapping[int, str]) -> WriteFile:
    """Replaces lines, which are numbered from 1 and given without their ends."""
    old = exact_text(path).split("\n")
    new = (
        lines[number] + "\r" * line.endswith("\r") if number in lines else line
        for number, line in enumerate(old, 1)
    )
    return edit_file(title, path, "\n".join(new))
