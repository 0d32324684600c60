"""Whether a build here would find nvcc."""

from cudafix.core.model.fact import is_absent, known
from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    toolkit = known(machine.build_toolkit)
    return is_absent(toolkit.nvcc if toolkit else machine.build_toolkit)
