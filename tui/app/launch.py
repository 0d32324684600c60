"""The way into the full-screen app."""

import gc

from cudafix.core.model.errors import CudafixError
from cudafix.core.model.events import Connection, Ended
from cudafix.core.model.request import Request
from cudafix.tui.app.session import Connect, Session


def run_app(request: Request, connect: Connect, attached: Connection | None = None) -> Ended | None:
    """The last run's end, or None when the user or a hang-up left it running."""
    session = Session(request, connect, attached)
    try:
        # Loading makes no garbage, so the collector rests until the app's first frame.
        gc.disable()
        # Imported after connecting, so that the loop is at work while Textual loads.
        from cudafix.tui.app.application import CudafixApp

        app = CudafixApp(session)
        app.run()
    finally:
        session.close()
    if app.crash:
        raise CudafixError(
            f"the screen met a bug ({app.crash!r}). Approved steps go on: "
            "`cudafix --plain` comes back to them"
        ) from app.crash
    return session.state.ended
