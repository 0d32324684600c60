"""Let the environment's own package win over a copy on PYTHONPATH or in the user site."""

from collections.abc import Sequence

from cudafix.core.machine.external_packages import Outsider, Route, outsiders
from cudafix.core.model.plan import Decline, EditVariables, Extent, Plan
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.core.packages.requirements import requirements_on
from cudafix.core.session.situation import Planned, Planner, Situation

_MOST_NAMED = 5
# Besides torch and the package that a finding names.
_ALSO_SUSPECT = {
    "companion-mismatch": ("torchvision", "torchaudio"),
    "numpy-abi-mismatch": ("numpy",),
    "bnb-binary-missing": ("bitsandbytes",),
    "triton-missing": ("triton",),
}
_OTHER_CAUSES = """extension-abi-mismatch extension-not-built torch-too-old torch-cpu-only
    driver-too-old gpu-arch-unsupported cuda-library-missing cuda-library-shadowed""".split()


def plan(situation: Situation) -> Planned:
    finding, found = situation.finding, outsiders(situation.snapshot)
    suspects = {"torch", finding.details.get("package"), *_ALSO_SUSPECT.get(finding.cause, ())}
    rival = next((each for each in found if each.name in suspects and each.package.hides), None)
    edits = _edits(situation, rival) if rival else ()
    if not (rival and edits):
        return ()
    lost = [each.name for each in found if each.folder == rival.folder and not each.package.hides]
    if needed := _still_needed(situation, lost):
        return Decline(f"{rival}. That folder must stay, as it holds the only {needed}.")
    is_on_path = rival.route is Route.PYTHONPATH
    title = f"Take {rival.folder} off PYTHONPATH" if is_on_path else "Set PYTHONNOUSERSITE"
    return [
        Plan(
            "use-own-packages",
            f"Use this environment's own {rival.name} {rival.package.hides}",
            (EditVariables(title, edits),),
            Extent.SETTING,
            f"{rival}, and hides the one that is installed here. No package is changed.",
            (f"This environment will no longer see {_listed(lost)}",) if lost else (),
        )
    ]


def _edits(situation: Situation, rival: Outsider) -> tuple[VariableEdit, ...]:
    if rival.route is Route.USER_SITE:
        return (VariableEdit("PYTHONNOUSERSITE", Action.SET, "1"),)
    entries = dict.fromkeys(situation.snapshot.variables.get("PYTHONPATH", "").split(":"))
    return tuple(
        VariableEdit("PYTHONPATH", Action.REMOVE, entry)
        for entry in entries
        if entry and (situation.cwd / entry) == rival.folder
    )


def _still_needed(situation: Situation, lost: Sequence[str]) -> str:
    """The first of `lost` that is torch, or that a package of the environment requires."""
    outside = {each.name for each in outsiders(situation.snapshot) if not each.package.hides}
    for name in lost:
        askers = set(requirements_on(situation.snapshot, name)) - outside
        if name == "torch" or any(not situation.snapshot.packages[a].hides for a in askers):
            return name
    return ""


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


PLANNER = Planner(frozenset({*_ALSO_SUSPECT, *_OTHER_CAUSES}), plan, rank=-2)
