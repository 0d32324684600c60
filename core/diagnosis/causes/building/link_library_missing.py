"""Whether the toolkit has a libcudart to link against."""

from cudafix.core.model.fact import known
from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    toolkit = known(machine.build_toolkit)
    return not toolkit.links_cudart if toolkit and details.get("library") == "cudart" else None
