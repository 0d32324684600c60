"""Whether the installed torch is a CPU build."""

from cudafix.core.model.fact import is_absent, known
from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    torch = known(machine.torch)
    return is_absent(torch.cuda) if torch and details.get("package", "torch") == "torch" else None
