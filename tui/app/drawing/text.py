"""The one way onto the screen for text: never markup, an escape or a secret."""

from typing import TypeAlias

from textual.content import Content

from cudafix.core.logs.text import printable
from cudafix.core.system.redact import redact

BAD = "$text-error"
GOOD = "$text-success"
WARN = "$text-warning"
INFO = "$text-primary"
CODE = "$text-secondary"
MUTED = "dim"
STRONG = "bold"

Part: TypeAlias = str | tuple[str, str] | Content


def safe(words: str) -> str:
    return redact(printable(words))


def text(*parts: Part) -> Content:
    """Each part is plain words, words with a tone, or what this function returned."""
    return Content.assemble(*map(_content, parts))


def joined(*parts: Part, separator: str = " · ") -> Content:
    """The parts that are not empty, with a quiet separator between them."""
    return Content.styled(separator, MUTED).join(filter(None, map(_content, parts)))


def strong(tone: str) -> str:
    return f"{STRONG} {tone}"


def chip(label: str, tone: str) -> Content:
    # Reverse video stands out even where there is no colour.
    return text((f" {label} ", f"{STRONG} reverse {tone}"))


def key_cap(key: str, label: str) -> Content:
    return text((key, strong(INFO)), f" {label}")


def _content(part: Part) -> Content:
    if isinstance(part, Content):
        return part
    if isinstance(part, str):
        return Content(safe(part))
    return Content.styled(safe(part[0]), part[1])
