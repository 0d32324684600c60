"""Whether a build here has a GPU architecture to build for."""

from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    named, refused = machine.variables.get("TORCH_CUDA_ARCH_LIST"), details.get("found")
    is_shown = refused in named if refused and named else not (named or machine.hardware.gpus)
    return is_shown or None
