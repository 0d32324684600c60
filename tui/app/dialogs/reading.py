"""Pages to read: a cause at length, and help for the focused pane."""

from collections.abc import Iterable, Iterator

from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widget import Widget

from cudafix.core.diagnosis.causes import CAUSES
from cudafix.core.model.outcome import Problem
from cudafix.tui.app.dialogs.boxes import Dialog
from cudafix.tui.app.drawing.pane import SCROLL_KEYS, Pane
from cudafix.tui.app.drawing.rows import BLANK, Row, Sheet
from cudafix.tui.app.drawing.text import BAD, INFO, MUTED, STRONG, WARN, strong
from cudafix.tui.app.keys import working_keys
from cudafix.tui.app.state import State

_MOVING = (
    ("1-4", "Show the cause, the log, the machine or the history"),
    ("tab", "Go to the next pane"),
    ("j k", "Move or scroll, as the arrows do; g and G go to the top and the end"),
)


class _Page(VerticalScroll):
    BINDINGS = [*SCROLL_KEYS]


class ReadingDialog(Dialog[None]):
    BINDINGS = [Binding("q,enter,e,question_mark", "dismiss")]

    def __init__(self, heading: str, rows: Iterable[Row]) -> None:
        super().__init__(heading, ("j k", "scroll"), ("esc", "close"))
        self._rows = rows

    def contents(self) -> Iterator[Widget]:
        yield _Page(Sheet(self._rows))


def explanation(problem: Problem) -> ReadingDialog:
    return ReadingDialog(problem.finding.cause, _explanation_rows(problem))


def help_page(state: State, focused: Widget | None) -> ReadingDialog:
    around = focused.ancestors_with_self if focused else ()
    pane = next((node for node in around if isinstance(node, Pane)), None)
    about = [Row(pane.about), BLANK] if pane and pane.about else []
    keys = [(k.key, k.about) for k in working_keys(state) if k.about and not k.key.isdigit()]
    rows = (Row(about, lead=(f"{key:<7}", strong(INFO))) for key, about in (*keys, *_MOVING))
    return ReadingDialog(f"Help: {pane.title}" if pane else "Help", [*about, *rows])


def _explanation_rows(problem: Problem) -> Iterator[Row]:
    finding = problem.finding
    yield Row((finding.title, strong(BAD)), lead=("✗ ", strong(BAD)))
    general = CAUSES[finding.cause].explanation if finding.cause in CAUSES else ""
    if finding.explanation not in general:
        yield Row(finding.explanation, lead="  ")
    yield from _section("What it means", [Row(general, lead="  ")] if general else [])
    action = finding.next_action
    yield from _section("What to do", [Row(action, lead=("› ", INFO))] if action else [])
    cautions = [Row(caution, lead=("! ", strong(WARN))) for caution in finding.cautions]
    yield from _section("What not to do", cautions)
    declined = [Row(reason, lead=("- ", MUTED)) for reason in problem.declined]
    yield from _section("Fixes that do not apply here", declined)


def _section(heading: str, rows: list[Row]) -> list[Row]:
    return [BLANK, Row((heading, STRONG)), *rows] if rows else []
