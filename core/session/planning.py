"""From a finding to its fixes, best first."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from cudafix.core.model.finding import Finding
from cudafix.core.model.outcome import Problem
from cudafix.core.model.plan import Decline, Fix, Risk
from cudafix.core.session.situation import Planner, Situation

# Called late, so that a healthy machine never imports a fix.
Planners: TypeAlias = Callable[[], Sequence[Planner]]


def plan_for(situation: Situation, planners: Sequence[Planner]) -> Problem:
    from cudafix.core.changes.risk import assess

    finding = situation.finding
    plans: dict[str, Fix] = {}
    declined: list[str] = []
    for planner in planners:
        if finding.cause not in planner.causes:
            continue
        try:
            planned = planner.plan(situation)
            for plan in () if isinstance(planned, Decline) else planned:
                fix = assess(plan, situation.snapshot, cwd=situation.cwd)
                plans.setdefault(plan.key, _with_doubt(fix, finding))
        except Exception as error:  # one faulty fix must not end the run
            name = planner.plan.__module__.rpartition(".")[2]
            planned = Decline(f"The {name} fix has a bug and was skipped: {error!r}")
        if isinstance(planned, Decline):
            declined.append(planned.reason)
    fixes = sorted(plans.values(), key=lambda fix: (fix.risk is Risk.MANUAL, fix.plan.extent))
    return Problem(finding, tuple(fixes), tuple(dict.fromkeys(declined)))


def _with_doubt(fix: Fix, finding: Finding) -> Fix:
    """A guess alone must not change an environment under --yes."""
    if fix.risk is Risk.SAFE and finding.guessed and not finding.is_sure:
        return Fix(fix.plan, Risk.UNSAFE, "the cause is only a guess")
    return fix
