"""A fix's risk in a few words."""

from textual.content import Content

from cudafix.core.model.plan import Fix, Risk
from cudafix.tui.app.drawing.text import GOOD, INFO, MUTED, WARN, joined, strong

_LOOKS = {
    Risk.SAFE: (GOOD, "can be undone"),
    Risk.UNSAFE: (WARN, "review with care"),
    Risk.MANUAL: (INFO, "you run it"),
}


def risk_label(fix: Fix, *, short: bool = False) -> Content:
    tone, meaning = _LOOKS[fix.risk]
    return joined((fix.risk.value, strong(tone)), ("" if short else meaning, MUTED))
