"""Reinstall a torch that has lost one of its own libraries, as an interrupted install does."""

from cudafix.core.frameworks.platform import is_published, label
from cudafix.core.loader import names
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Decline, Extent, Plan
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.installer import install_steps
from cudafix.fixes.packages.wheels import checked, index_of
from cudafix.fixes.quick_checks import import_check


def plan(situation: Situation) -> Planned:
    snapshot, details = situation.snapshot, situation.finding.details
    torch, package = known(snapshot.torch), snapshot.packages.get("torch")
    is_torchs = details.get("package") == "torch" and names.is_torch_library(
        details.get("library", "")
    )
    if not (is_torchs and torch and package and snapshot.probed):
        return ()
    if package.source or not is_published(torch):
        return Decline("This torch is not a published build: reinstall it from where it came.")
    steps = install_steps(
        situation,
        [f"torch==={package.version}"],
        what=label(torch),
        index=index_of(situation, torch.variant) if package.version.local else "",
        reinstall=True,
    )
    return [
        Plan(
            "restore-torch",
            f"Reinstall {label(torch)}",
            checked(steps, import_check(snapshot, "torch")),
            Extent.TORCH,
            "One of its own files is gone or damaged. The release and the build stay the same.",
        )
    ]


PLANNER = Planner(frozenset({"cuda-library-missing"}), plan, rank=-1)
