"""Whether this glibc is older than the one that is asked for."""

from cudafix.core.model.fact import known
from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    glibc, needed = known(machine.host.glibc), details.get("needed", "")
    parts = needed.removeprefix("GLIBC_").split(".")
    release = tuple(int(part) for part in parts if part.isdecimal())
    return glibc.release < release if glibc and release else None
