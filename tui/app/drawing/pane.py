"""Views, and their framed regions, each with a heading and its own help."""

from collections.abc import Iterable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget

from cudafix.tui.app.drawing.rows import Row, Rows, Sheet
from cudafix.tui.app.drawing.text import INFO, Part, strong, text
from cudafix.tui.app.state import State


class View(Widget):
    """What fills the screen between the header and the keys."""

    def draw(self, state: State) -> None:
        raise NotImplementedError

    def first_focus(self, state: State) -> Widget:
        """Where the keyboard goes when the view opens, or when its holder disappears."""
        raise NotImplementedError


SCROLL_KEYS = [
    Binding("down,j", "scroll_down"),
    Binding("up,k", "scroll_up"),
    Binding("pagedown,space", "page_down"),
    Binding("pageup", "page_up"),
    Binding("home,g", "scroll_home"),
    Binding("end,G", "scroll_end"),
]


class Pane(Widget):
    def __init__(self, title: str, about: str = "", *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.about = about
        self.title = title
        self._note = Content()
        self._tone = INFO
        self._heading = Content()

    def head(self, title: str, note: Part = "", tone: str = INFO) -> None:
        self.title, self._tone = title, tone
        self._note = text(note).stylize_before("$foreground")
        self._draw_heading()

    def on_resize(self) -> None:
        self._draw_heading()

    def _draw_heading(self) -> None:
        # A border holds one label, so the line between the title and the note is part of it.
        boxed = bool(self.styles.border_left[0])
        room = self.outer_size.width - (6 if boxed else 2)
        title = text("" if boxed else " ", (self.title, strong(self._tone)))
        title = title.truncate(max(1, room), ellipsis=True)
        note = text(" ", self._note, "" if boxed else " ")
        gap = room - title.cell_length - note.cell_length - 1
        if self._note and gap > 0:
            heading = text(title, " " + "─" * gap, note)
        else:
            heading = text(title, "" if boxed else " ")
        if not heading.is_same(self._heading):
            self.border_title = self._heading = heading


class TextPane(Pane, can_focus=True):
    BINDINGS = [*SCROLL_KEYS]

    def __init__(self, title: str, about: str = "", *, id: str | None = None) -> None:
        super().__init__(title, about, id=id)
        self.sheet = Sheet()

    def compose(self) -> ComposeResult:
        yield self.sheet

    def show(self, rows: Iterable[Row]) -> None:
        self.sheet.show(rows)

    def scroll_to_row(self, number: int) -> None:
        """With the row before it in view too."""
        above = Rows(self.sheet.rows.rows[: max(0, number - 1)])
        self.scroll_to(y=above.get_height({}, self.sheet.size.width), animate=False)
