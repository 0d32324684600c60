"""Whether the driver was passed in."""

from cudafix.core.model.fact import is_absent
from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    return is_absent(machine.hardware.driver) or None
