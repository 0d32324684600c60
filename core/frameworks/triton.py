"""Each torch release generates code for one Triton release."""

from packaging.specifiers import SpecifierSet

from cudafix.core import data
from cudafix.core.frameworks.platform import is_published, other_vendor
from cudafix.core.frameworks.violation import Violation
from cudafix.core.model.snapshot import Snapshot, Torch
from cudafix.core.packages.requirements import admits, requirement_on


def triton_wanted(snapshot: Snapshot, torch: Torch) -> SpecifierSet | None:
    """None for ROCm and XPU too: theirs have other names, and PyPI's is for CUDA."""
    if other_vendor(torch):
        return None
    package = snapshot.packages.get("torch")
    if package and (declared := requirement_on(snapshot, package, "triton")):
        return declared
    release = data.torch_release(torch.version) if is_published(torch) else None
    return SpecifierSet(release.triton) if release and release.triton else None


def triton_violation(snapshot: Snapshot) -> Violation | None:
    """No Triton at all is no fault until something compiles with it."""
    torch, triton = snapshot.packages.get("torch"), snapshot.packages.get("triton")
    wanted = requirement_on(snapshot, torch, "triton") if torch else None
    if torch is None or triton is None or wanted is None:
        return None
    if admits(wanted, triton.version) or _same_series(wanted, triton.version.release[:2]):
        return None
    title = f"torch {torch.version} needs triton{wanted}, but triton is {triton.version}"
    return Violation("triton-missing", title, "triton", {"package": "triton"})


def _same_series(wanted: SpecifierSet, series: tuple[int, ...]) -> bool:
    prefix = ".".join(map(str, series)) + "."
    return any(each.version.startswith(prefix) for each in wanted)
