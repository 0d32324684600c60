"""Applies one fix after another, verifies each, and rolls back those that do not help."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from time import time

from cudafix.core.changes.run import Run
from cudafix.core.diagnosis.causes import CAUSES
from cudafix.core.model.errors import CudafixError, RollbackIncomplete
from cudafix.core.model.events import (
    Approve,
    ApproveStep,
    ChangesResolved,
    FixStarted,
    Notice,
    StepEnded,
    StepStarted,
)
from cudafix.core.model.finding import Finding
from cudafix.core.model.outcome import Attempt, FixStatus, StepResult, StepStatus
from cudafix.core.model.plan import Argv, ChangeCommand, Check, Fix, Install, Step
from cudafix.core.session.channel import Channel
from cudafix.core.session.observation import Observation, new_faults, same_fault
from cudafix.core.session.observe import Command, Observer
from cudafix.core.session.verbose import installs
from cudafix.core.session.verify import judge_machine, judge_replay, judge_side_repair
from cudafix.core.system.process import Control

_INSTALLING_STAGES = {CAUSES[cause].stage for cause in ("nvcc-missing", "download-failed")}


@dataclass
class Applying:
    """One fix on its way."""

    finding: Finding
    fix: Fix
    every_step: bool
    command: Command  # the user's, until a step changes it
    proof: Argv  # to verify with instead
    observation: Observation  # from before, until a kept fix replaces it
    mended: Sequence[Finding]
    results: list[StepResult] = field(default_factory=list)

    @property
    def checked(self) -> bool:
        pairs = zip(self.fix.plan.steps, self.results, strict=False)
        return any(isinstance(s, Check) and r.status is StepStatus.DONE for s, r in pairs)


class _Stopped(Exception):
    def __init__(self, status: FixStatus, reason: str) -> None:
        self.status = status
        self.reason = reason


class Repairer:
    def __init__(self, run: Run, observer: Observer, channel: Channel) -> None:
        self.run = run
        self.rollback_incomplete = False
        self._observer = observer
        self._channel = channel

    def attempt(self, applying: Applying) -> Attempt:
        self._channel.emit(FixStarted(applying.finding.cause, applying.fix))
        try:
            self.run.begin_fix(applying.finding.cause, applying.fix.plan)
        except CudafixError as error:
            return Attempt(
                applying.finding.cause, applying.fix, FixStatus.FAILED, reason=str(error)
            )
        try:
            with self._channel.cancellable() as control:
                for index, step in enumerate(applying.fix.plan.steps):
                    self._take_step(applying, index, step, control)
                status, reason = self._verify(applying, control)
            if status.kept:
                self.run.keep_fix(status)
        except _Stopped as stop:
            status, reason = stop.status, stop.reason
        except (CudafixError, OSError) as error:
            status, reason = FixStatus.FAILED, str(error)
        except BaseException:
            self.roll_back(FixStatus.FAILED)
            raise
        rolled_back = not status.kept and self.roll_back(status)
        results = tuple(applying.results)
        return Attempt(applying.finding.cause, applying.fix, status, results, reason, rolled_back)

    def roll_back(self, status: FixStatus) -> bool:
        """The newest fix that is still in place."""
        try:
            self.run.roll_back_fix(status)
        except RollbackIncomplete as error:
            self.rollback_incomplete = True
            self._channel.emit(Notice(str(error), warning=True))
            return False
        return True

    def _take_step(self, applying: Applying, index: int, step: Step, control: Control) -> None:
        emit = self._channel.emit
        if isinstance(step, Install):
            emit(ChangesResolved(index, tuple(self.run.resolve_changes(step))))
        if index and not applying.every_step:
            self._seek_approval(applying, index)
        if control.cancelled:
            raise _Stopped(FixStatus.CANCELLED, "Cancelled.")
        output = self._observer.new_output("step")
        emit(StepStarted(index, output, time()))
        environ = self._observer.environ(applying.command)
        result = self.run.perform(step, environ=environ, output=output, control=control)
        result = replace(result, output=output if output.exists() else None)
        if result.status is StepStatus.FAILED:
            result = self._explain_failure(applying, step, result)
        applying.results.append(result)
        emit(StepEnded(index, result))
        if result.status is StepStatus.CANCELLED:
            raise _Stopped(FixStatus.CANCELLED, "Cancelled.")
        if result.status is StepStatus.FAILED:
            raise _Stopped(FixStatus.FAILED, f"{step.title}: {result.reason}")
        if isinstance(step, ChangeCommand):
            applying.command = Command(step.argv, {**applying.command.variables, **step.variables})

    def _seek_approval(self, applying: Applying, index: int) -> None:
        answer = self._channel.ask(ApproveStep(index))
        if not isinstance(answer, Approve) or self._channel.dry_run:
            raise _Stopped(FixStatus.CANCELLED, f"Stopped before step {index + 1}.")
        applying.every_step = answer.every_step

    def _explain_failure(self, applying: Applying, step: Step, result: StepResult) -> StepResult:
        snapshot = applying.observation.snapshot
        found = result.output and self._observer.failure_in(result.output, snapshot)
        if not found:
            return result
        if isinstance(step, Check) and not same_fault(found, applying.finding):
            # The next fault in a chain says nothing about this fix, so the replay decides.
            reason = f"another fault is in its way: {found.title}"
            return replace(result, status=StepStatus.NOT_RUN, reason=reason)
        return replace(result, reason=found.title)

    def _verify(self, applying: Applying, control: Control) -> tuple[FixStatus, str]:
        before = applying.observation
        if applying.command.argv or applying.proof:
            after = self._prove(applying, control)
            if before.failures:
                status, reason = judge_replay(before, after, applying.mended, applying.checked)
            else:
                status, reason = judge_side_repair(applying.finding, after)
        else:
            after = self._observer.look_at_machine()
            logged = before.diagnosis.open_findings
            if rest := new_faults(logged, [applying.finding]):
                # Nothing was replayed, so the log's other failures still stand.
                after = replace(
                    after, diagnosis=replace(before.diagnosis, findings=rest), logs=before.logs
                )
            status, reason = judge_machine(applying.finding, before, after)
        if status is FixStatus.UNVERIFIED:
            after = replace(after, diagnosis=before.diagnosis, logs=before.logs)
        if status.kept:
            applying.observation = after
        return status, reason

    def _prove(self, applying: Applying, control: Control) -> Observation:
        command, proof = applying.command, Command(applying.proof, applying.command.variables)
        installing = installs(command.argv)
        # A script that failed to build something may well go on to install it.
        guarded = installing or CAUSES[applying.finding.cause].stage in _INSTALLING_STAGES
        if installing or not proof.argv:
            after = self._replay(command, control, guarded)
            if after.failures or not proof.argv:
                return after
        return self._replay(proof, control, guarded)

    def _replay(self, command: Command, control: Control, guarded: bool) -> Observation:
        # What an installer adds during the proof belongs to the fix, and undo takes it out again.
        with self.run.guard("Replay the command") if guarded else nullcontext():
            after = self._observer.replay(command, control, verifying=True)
        if control.cancelled:
            raise _Stopped(FixStatus.CANCELLED, "Cancelled before the command could prove it.")
        return after
