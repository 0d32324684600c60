"""Whether NVML itself reports the mismatch."""

from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import NvmlState, Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    return machine.hardware.nvml is NvmlState.VERSION_MISMATCH or None
