"""Whether this Python has its headers."""

from cudafix.core.model.fact import is_absent, known
from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    target = known(machine.target)
    return is_absent(target.python_headers) if target else None
