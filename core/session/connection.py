"""A view's hold on a running loop."""

from typing import Protocol

from cudafix.core.model.events import Event, Intent


class Connection(Protocol):
    def events(self) -> list[Event]:
        """Those not yet seen, from the run's first. It never blocks."""

    def send(self, intent: Intent) -> None: ...

    def close(self) -> None:
        """Stop watching. Approved steps go on, and an idle loop ends."""
