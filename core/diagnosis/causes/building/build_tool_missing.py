"""Whether the tool is on PATH. Only a few are looked for."""

from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    tool = details.get("tool")
    return (tool not in machine.tools or None) if tool in ("ninja", "cmake", "git") else None
