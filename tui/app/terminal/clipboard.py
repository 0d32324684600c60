"""Copying to the clipboard of the user's own computer, through SSH and a multiplexer."""

import base64
from collections.abc import Mapping

_SCREEN_CHUNK = 76  # screen drops longer pass-through strings
_TMUX_SECONDS = 3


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
