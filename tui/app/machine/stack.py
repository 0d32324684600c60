"""The stack as a chain from the GPU to the extensions, with each broken link marked."""

from collections.abc import Iterator, Sequence

from cudafix.core.diagnosis.checks.chain import Link, stack_chain
from cudafix.tui.app.drawing.pane import TextPane
from cudafix.tui.app.drawing.phrases import short_path
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import BAD, GOOD, MUTED, STRONG, strong, text
from cudafix.tui.app.state import State

_NAME_WIDTH = 12
_WIDEST_VALUE = 22
_NO_VALUE = ("none", "unknown")


class StackPane(TextPane):
    def __init__(self) -> None:
        about = (
            "Each part must be compatible with the one above it. ● has no known fault, ○ is absent "
            "or unknown, and ✗ is at fault, shown with what is there and what is needed."
        )
        super().__init__("Stack", about)

    def draw(self, state: State) -> None:
        if state.snapshot is None:
            self.show([Row(("Reading the machine…", MUTED))])
            return
        links = stack_chain(state.snapshot, [problem.finding for problem in state.problems])
        broken = ", ".join(link.name for link in links if link.broken)
        self.head("Stack", (f"✗ {broken}" if broken else "", BAD))
        self.show(chain_rows(links, spaced=state.tall))


def chain_rows(links: Sequence[Link], *, spaced: bool) -> Iterator[Row]:
    width = min(_WIDEST_VALUE, max(len(link.value) for link in links))
    names = max(_NAME_WIDTH, *(len(link.name) + 1 for link in links))
    for link in links:
        below = text(("│" if link is not links[-1] else " ", MUTED), " " * (names + 1))
        detail = "" if link.detail == link.value else short_path(link.detail)
        if link.broken:
            yield Row((link.value, strong(BAD)), (f"✗ {link.name:<{names}}", strong(BAD)))
            yield Row(text(("needs: ", MUTED), (link.expected, GOOD)), lead=below)
            continue
        glyph = ("○ ", MUTED) if link.value in _NO_VALUE else ("● ", GOOD)
        lead = text(glyph, (f"{link.name:<{names}}", STRONG))
        if spaced:
            yield Row(link.value, lead)
            if detail or link is not links[-1]:
                yield Row((detail, MUTED), lead=below, max_lines=1)
        else:
            yield Row(text(f"{link.value:<{width}}  ", (detail, MUTED)), lead, max_lines=1)
