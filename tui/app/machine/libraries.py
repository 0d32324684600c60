"""Which copy of each library the dynamic loader takes, and which lose to it."""

import os
from asyncio import to_thread
from collections.abc import Iterator, Sequence
from pathlib import Path

from textual import work

from cudafix.core.machine.libraries.survey import Copy, LibrarySurvey, Resolution
from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import Snapshot
from cudafix.tui.app.drawing.pane import TextPane
from cudafix.tui.app.drawing.phrases import short_path
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import BAD, GOOD, MUTED, STRONG, strong, text
from cudafix.tui.app.state import State

_WIDEST_NAME = 24


class LibrariesPane(TextPane):
    def __init__(self) -> None:
        about = (
            "The libraries that your frameworks and extensions load. ● is the copy that the loader "
            "takes, with how it finds it, ○ another copy, and ✗ a library that is not found."
        )
        super().__init__("Libraries", about)
        self._surveyed: Snapshot | None = None
        self.show([Row(("Resolving libraries…", MUTED))])

    def draw(self, state: State) -> None:
        if state.snapshot and state.snapshot != self._surveyed:
            self._surveyed = state.snapshot
            self._survey(state.snapshot, state.request.cwd)

    @work(exclusive=True)
    async def _survey(self, snapshot: Snapshot, cwd: Path) -> None:
        try:
            resolutions = await to_thread(LibrarySurvey(snapshot, cwd).resolutions)
        except Exception as error:  # a broken library must not take the screen down with it
            self.show([Row((f"They could not be read: {error}", MUTED))])
            return
        target = known(snapshot.target)
        self.show(library_rows(resolutions, target.site_packages if target else ()))


def library_rows(resolutions: Sequence[Resolution], sites: Sequence[Path]) -> Iterator[Row]:
    if not resolutions:
        yield Row(("Nothing in this environment loads a CUDA library.", MUTED))
    width = min(_WIDEST_NAME, max((len(each.name) for each in resolutions), default=0))
    for each in resolutions:
        name = f"{each.name:<{width}} "
        if each.winner:
            lead = text(("● ", GOOD), (name, STRONG))
            yield Row(_folder(each.winner, sites), lead, (each.winner.route, GOOD))
        else:
            yield Row((f"not found; {each.needed_by} needs it", BAD), (f"✗ {name}", strong(BAD)))
        for loser in each.losers:
            lead = text((f"{'○':>{width + 2}} ", MUTED))
            yield Row((_folder(loser, sites), MUTED), lead, (loser.route, MUTED))


def _folder(copy: Copy, sites: Sequence[Path]) -> str:
    """Only this environment's own site-packages is left out: another's is the news."""
    folder = Path(os.path.normpath(copy.path.parent))
    site = next((site for site in sites if folder.is_relative_to(site)), None)
    return f"…/{folder.relative_to(site)}" if site else short_path(folder)
