"""Move torch up to the release that another package needs."""

from cudafix.core.frameworks.dependents import describe_need, unmet_by
from cudafix.core.frameworks.solver import Needs
from cudafix.core.model.fact import Absent, known
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.packages.implied import stated_version, with_implied_facts
from cudafix.fixes.packages.pin_torch import plans_for


def plan(situation: Situation) -> Planned:
    situation = with_implied_facts(situation)
    snapshot, finding = situation.snapshot, situation.finding
    if isinstance(snapshot.torch, Absent):
        return ()
    if needed := stated_version(finding, "needed"):
        return plans_for(situation, Needs(f">={needed.base_version}"))
    torch = known(snapshot.torch)
    unmet = unmet_by(snapshot, "torch", torch.version) if torch else {}
    if (asker := finding.details.get("package", "")) in unmet:
        reason = describe_need(snapshot, asker, "torch", unmet[asker])
        return plans_for(situation, Needs(str(unmet[asker])), reason)
    newer = f">{torch.version.base_version}" if torch else ""
    reason = "The failure does not say which release is needed, so the newest is tried"
    return plans_for(situation, Needs(newer, newest=True), reason)


PLANNER = Planner(frozenset({"torch-too-old"}), plan)
