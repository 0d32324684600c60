"""Short forms of sizes, times, paths and commands."""

import os
import re
from pathlib import Path

from textual.content import Content

from cudafix.core.model.fact import Absent, Unknown
from cudafix.core.model.outcome import CommandResult
from cudafix.tui.app.drawing.text import BAD, GOOD, INFO, MUTED, WARN, text

_SPINNER = "◐◓◑◒"
SPINS_A_SECOND = 4
_UP_TO_SITE_PACKAGES = re.compile(r"""(?<![^\s"'(=])/[^\s"']{1,300}/(?:site|dist)-packages/""")


def short_path(words: Path | str) -> str:
    """With ~ for the home folder, in a path or in a sentence that names some."""
    home = os.path.expanduser("~").rstrip("/")
    return re.sub(rf"(?<!\S){re.escape(home)}(?=/|$)", "~", str(words)) if home else str(words)


def abridged(words: str) -> str:
    """Without the part of each path that leads to site-packages."""
    return _UP_TO_SITE_PACKAGES.sub("…/", words)


def why_missing(fact: Absent | Unknown) -> str:
    return fact.reason or "none"


def ending(result: CommandResult) -> Content:
    if result.cancelled:
        return text(("cancelled", WARN))
    if result.timed_out:
        return text(("stopped at the time limit", WARN))
    if result.status < 0:
        return text((f"signal {-result.status}", BAD))
    return text((f"exit {result.status}", BAD if result.status else GOOD))


def spinner(now: float) -> Content:
    return text((_SPINNER[int(now * SPINS_A_SECOND) % len(_SPINNER)], INFO))


def meter(share: float, width: int, tone: str = INFO) -> Content:
    filled = round(min(1, max(0, share)) * width)
    return text(("━" * filled, tone), ("·" * (width - filled), MUTED))
