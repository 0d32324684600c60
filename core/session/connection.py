"""Moved to the events."""

from cudafix.core.model.events import Connection as Connection
