"""Whether /dev/shm is as small as a container's by default."""

from cudafix.core.model.fact import known
from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    space = known(machine.host.shared_memory)
    return (space.total <= 1 << 30 or None) if space else None
