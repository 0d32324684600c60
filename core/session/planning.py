"""From a finding to its fixes, best first: by rule, and then by experiment."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from cudafix.core.model.errors import describe_bug
from cudafix.core.model.experiment import Experiment
from cudafix.core.model.finding import Finding
from cudafix.core.model.outcome import Problem
from cudafix.core.model.plan import (
    Check,
    ClearCache,
    Decline,
    EditVariables,
    Extent,
    Fix,
    Install,
    MakeLinks,
    Manual,
    Plan,
    Prepare,
    Risk,
)
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.session.situation import Planner, Situation
from cudafix.core.session.state import SessionState

# Called late, so that a healthy machine never imports a fix.
Planners: TypeAlias = Callable[[], Sequence[Planner]]
Found: TypeAlias = Sequence[Plan] | Decline

_ON_THE_HOST = (Check, ClearCache, EditVariables, Install, MakeLinks, Prepare)


class Planning:
    """It remembers what each experiment found, until the machine is next looked at."""

    def __init__(self, planners: Planners, run: Callable[[Experiment], Found]) -> None:
        self._planners = planners
        self._run = run
        self._snapshot: Snapshot | None = None
        self._found: dict[str, Found] = {}
        self._waiting: list[tuple[Finding, Experiment]] = []

    def problem(self, situation: Situation) -> Problem:
        if situation.snapshot is not self._snapshot:
            self._snapshot, self._found, self._waiting = situation.snapshot, {}, []

        def found(experiment: Experiment) -> Found:
            self._waiting.append((situation.finding, experiment))
            return self._found.get(experiment.id, ())

        return plan_for(situation, self._planners(), found)

    def search(self, state: SessionState) -> bool:
        """Runs the next experiment that is due. False where there is none."""
        if any(fix.plan.extent <= Extent.WHEEL for _, fix in state.untried({Risk.SAFE})):
            return False
        for finding, experiment in self._waiting:
            if finding in state.suspects and experiment.id not in self._found:
                self._found[experiment.id] = self._run(experiment)
                return True
        return False

    def was_tried_in_trial(self, plan: Plan) -> bool:
        found = (each for each in self._found.values() if not isinstance(each, Decline))
        return any(plan.key == other.key for plans in found for other in plans)


def plan_for(
    situation: Situation,
    planners: Sequence[Planner],
    found: Callable[[Experiment], Found] = lambda experiment: (),
) -> Problem:
    """`found` gives what an experiment has found so far."""
    if situation.finding.stack and not situation.snapshot.probed:
        from cudafix.core.machine.assumed import snapshot_from_log

        situation = replace(situation, snapshot=snapshot_from_log(situation.finding.stack))
    offers: list[Fix | Decline] = []
    for planner in planners:
        if situation.finding.cause in planner.causes:
            try:
                offers += _offers(situation, planner, found)
            except Exception as error:  # one faulty fix must not end the run
                name = planner.plan.__module__.rpartition(".")[2]
                offers.append(Decline(f"The {name} fix was skipped: {describe_bug(error)}"))
    fixes: dict[str, Fix] = {}
    for fix in (offer for offer in offers if isinstance(offer, Fix)):
        fixes.setdefault(fix.plan.key, fix)
    best = sorted(fixes.values(), key=lambda fix: (fix.risk is Risk.MANUAL, fix.plan.extent))
    best = [fix for fix in best if _is_own_option(fix)] or best
    declined = dict.fromkeys(offer.reason for offer in offers if isinstance(offer, Decline))
    return Problem(situation.finding, tuple(best), tuple(declined))


def _offers(
    situation: Situation, planner: Planner, found: Callable[[Experiment], Found]
) -> Iterator[Fix | Decline]:
    from cudafix.core.changes.risk import assess

    def assessed(plan: Plan) -> Fix:
        fix = assess(plan, situation.snapshot, cwd=situation.cwd)
        if situation.container and any(isinstance(step, _ON_THE_HOST) for step in plan.steps):
            return Fix(plan, Risk.MANUAL, f"yours to do inside `{situation.container}`")
        return fix

    planned = planner.plan(situation)
    for each in [planned] if isinstance(planned, Decline | Experiment) else planned:
        if isinstance(each, Plan):
            yield _with_doubt(assessed(each), situation.finding)
        elif isinstance(result := each if isinstance(each, Decline) else found(each), Decline):
            yield result
        else:
            yield from map(assessed, result)


def _is_own_option(fix: Fix) -> bool:
    """Where an option of the user's program mends it, the environment is not at fault."""
    return fix.plan.extent is Extent.SETTING and all(isinstance(s, Manual) for s in fix.plan.steps)


def _with_doubt(fix: Fix, finding: Finding) -> Fix:
    """A guess alone must not change an environment under --yes."""
    if fix.risk is Risk.SAFE and finding.guessed and not finding.is_sure:
        return replace(fix, risk=Risk.UNSAFE, risk_reason="the cause is only a guess")
    return fix
