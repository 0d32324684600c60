"""Whether the toolkit is made of two versions."""

from cudafix.core.model.fact import known
from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    toolkit = known(machine.build_toolkit)
    return True if toolkit and toolkit.mixed else None
