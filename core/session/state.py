"""What a session has seen and tried, and the report that follows from it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from cudafix.core.model.finding import Finding
from cudafix.core.model.outcome import Attempt, FixStatus, Problem, Verdict
from cudafix.core.model.plan import Fix, Plan, Risk
from cudafix.core.session.invocation import Invocation
from cudafix.core.session.observation import Observation, new_faults


@dataclass
class SessionState:
    first: Observation
    latest: Observation
    invocation: Invocation  # as the kept fixes have changed it
    is_workaround: bool = False  # the command passes only so
    problems: tuple[Problem, ...] = ()  # the open ones, planned against `latest`
    mended: list[Problem] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        if self.latest.failures:
            return Verdict.FAILING
        if self.is_workaround:
            return Verdict.WORKAROUND
        return Verdict.FIXED if self.mended else Verdict.HEALTHY

    @property
    def side_effects(self) -> tuple[Finding, ...]:
        """Faults of the machine that were not there before the fixes."""
        if not self.mended:
            return ()
        return new_faults(self.latest.machine_findings, self.first.machine_findings)

    @property
    def open_findings(self) -> tuple[Finding, ...]:
        if self.latest.failures:
            return self.latest.failures + self.latest.other_faults
        return self.side_effects

    @property
    def every_problem(self) -> tuple[Problem, ...]:
        mended = tuple(replace(p, finding=replace(p.finding, resolved=True)) for p in self.mended)
        overcome = tuple(Problem(f) for f in self.latest.diagnosis.findings if f.resolved)
        if self.verdict is not Verdict.FAILING:
            return mended + self.problems + overcome
        return self.problems + mended + overcome

    def record(self, problem: Problem, attempt: Attempt, after: Observation) -> None:
        self.attempts.append(attempt)
        if attempt.status.kept:
            self.latest = after
        if attempt.status in (FixStatus.FIXED, FixStatus.PROGRESS):
            self.mended.append(problem)

    @property
    def suspects(self) -> tuple[Finding, ...]:
        return self.latest.suspects or self.side_effects

    def untried(self, allowed: Collection[Risk]) -> Iterator[tuple[Problem, Fix]]:
        """What may be applied unasked, best first."""
        for problem in self.problems:
            if problem.finding in self.suspects:
                for fix in problem.fixes:
                    if fix.risk in allowed and not self.was_tried(fix):
                        yield problem, fix

    def was_tried(self, fix: Fix) -> bool:
        tried = (a for a in self.attempts if a.status is not FixStatus.CANCELLED)
        return any(ends_with(attempt.fix.plan, fix.plan) for attempt in tried)

    def find(self, key: str) -> tuple[Problem, Fix] | None:
        offers = ((problem, fix) for problem in self.problems for fix in problem.fixes)
        return next((offer for offer in offers if offer[1].plan.key == key), None)

    def notes(self) -> tuple[str, ...]:
        origins = (each for problem in (*self.mended, *self.problems) for each in problem.origins)
        notes = [*dict.fromkeys(origins), *self.latest.notes]
        for attempt in (each for each in self.attempts if each.status.kept):
            for best in (problem.fixes[0] for problem in self.mended):
                if best != attempt.fix and ends_with(best.plan, attempt.fix.plan):
                    notes.append(f"The fix that lasts needs --unsafe: {best.plan.title}.")
        if not self.latest.failures:
            notes += (f"The fix left a new fault: {fault.title}" for fault in self.side_effects)
            for fault in new_faults(self.latest.other_faults, self.side_effects):
                notes.append(f"This run did not hit a fault that the machine has: {fault.title}")
        return tuple(notes)


def ends_with(plan: Plan, other: Plan) -> bool:
    """It is the same plan, or that plan after an edit of the project's pins."""
    return plan.steps[-len(other.steps) :] == other.steps
