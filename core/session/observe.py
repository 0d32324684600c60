"""Replays the command or reads its logs, probes the machine, and diagnoses."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import time
from typing import TYPE_CHECKING

from cudafix.core.model.events import Emit, Notice, Probed, ReplayEnded, ReplayStarted
from cudafix.core.model.fact import NOT_PROBED, Fact, known
from cudafix.core.model.finding import Diagnosis, Finding
from cudafix.core.model.outcome import CommandResult, LogFile
from cudafix.core.model.plan import Argv
from cudafix.core.model.request import Request
from cudafix.core.model.snapshot import Snapshot, Target
from cudafix.core.model.variables import VariableEdit, apply_edits
from cudafix.core.session.observation import Observation, new_faults
from cudafix.core.session.stopped import judge_stopped
from cudafix.core.session.verbose import VERBOSE_VARIABLES, verbose_command
from cudafix.core.system import process

if TYPE_CHECKING:
    from cudafix.core.changes.trial import Trial

_IMPORT_VARIABLES = ("PYTHONPATH", "PYTHONNOUSERSITE")


@dataclass(frozen=True)
class Command:
    argv: Argv = ()
    variables: Mapping[str, str] = field(default_factory=dict)

    def verbose(self) -> "Command":
        return Command(verbose_command(self.argv), {**VERBOSE_VARIABLES, **self.variables})


class Observer:
    """Its imports are late, so that a saved log does not pay for probes, nor a check for logs."""

    def __init__(self, request: Request, transcripts: Path, emit: Emit) -> None:
        self._request = request
        self._transcripts = transcripts
        self._emit = emit
        self._outputs = 0
        self._hung = False
        self.target = self._find_target(os.environ)
        if request.verify:  # a typing error must not show only after a 40-minute build
            process.find_program(request.verify[0], request.cwd, self.environ())

    def saved_edits(self) -> tuple[VariableEdit, ...]:
        target = known(self.target)
        if not target:
            return ()
        from cudafix.core.changes.saved_variables import saved_edits

        return tuple(saved_edits(target.prefix))

    def environ(self, command: Command | None = None) -> dict[str, str]:
        """The user's variables, as they will be once the environment is activated again."""
        extra = command.variables if command else {}
        return {**apply_edits(os.environ, self.saved_edits()), **extra}

    def trial(self, command: Command, control: process.Control) -> AbstractContextManager["Trial"]:
        from cudafix.core.changes.trial import open_trial
        from cudafix.core.machine.target import command_environ

        target, cwd = known(self.target), self._request.cwd
        assert target
        environ = command_environ(command.argv, self.environ(command), cwd)
        return open_trial(target, environ, cwd, control)

    def new_output(self, kind: str) -> Path:
        self._outputs += 1
        return self._transcripts / f"{self._outputs:02}-{kind}.log"

    def look_at_machine(self) -> Observation:
        return self._check(self._probe(Command(self._request.command)))

    def read_logs(self) -> Observation:
        from cudafix.core.logs.intake import open_logs

        logs = open_logs(self._request.logs, self._transcripts, self._emit)
        snapshot = self._probe(Command()) if self._request.probe else None
        diagnosis = self._diagnose(logs, snapshot, None)
        if snapshot and not diagnosis.from_elsewhere:
            return replace(self._check(snapshot), diagnosis=diagnosis, logs=logs)
        return Observation(self._snapshot_from(diagnosis), diagnosis=diagnosis, logs=logs)

    def replay(self, command: Command, control: process.Control, verifying: bool) -> Observation:
        environ = self.environ(command)
        process.find_program(command.argv[0], self._request.cwd, environ)
        output = self.new_output("replay")
        # Probed first, so that a command that installs cannot be caught halfway.
        snapshot = self._probe(command) if self._request.probe else None
        self._emit(ReplayStarted(command.argv, output, time(), verifying))
        result = process.stream(
            command.argv,
            cwd=self._request.cwd,
            # Bytecode would be a change to the environment, even in a dry run.
            environ={"PYTHONDONTWRITEBYTECODE": "1", **environ},
            output=output,
            control=control,
            timeout=self._request.timeout,
            interactive=self._request.interactive,
        )
        self._emit(ReplayEnded(result))
        logs = (LogFile("output", output),)
        if snapshot is None:
            diagnosis = self._diagnose_replay(logs, None, result, verifying)
            return Observation(self._snapshot_from(diagnosis), (), diagnosis, logs, result)
        snapshot = self._probe(command)
        diagnosis = self._diagnose_replay(logs, snapshot, result, verifying)
        return replace(self._check(snapshot), diagnosis=diagnosis, logs=logs, replay=result)

    def failure_in(self, output: Path, snapshot: Snapshot) -> Finding | None:
        """Why a step failed, where its output names a cause."""
        if not output.exists():
            return None
        findings = self._diagnose((LogFile("step", output),), snapshot, 1).open_findings
        return next((finding for finding in findings if finding.is_sure), None)

    def _find_target(self, environ: Mapping[str, str]) -> Fact[Target]:
        request = self._request
        if not request.probe:
            return NOT_PROBED
        from cudafix.core.machine.target import find_target

        command = request.command or request.verify
        return find_target(command, request.python, environ, request.cwd)

    def _target_now(self) -> Fact[Target]:
        """A saved variable can change where its packages are found."""
        target = known(self.target)
        if not (target and any(edit.name in _IMPORT_VARIABLES for edit in self.saved_edits())):
            return self.target
        now = known(self._find_target(self.environ()))
        return now if now and now.prefix == target.prefix else target

    def _probe(self, command: Command) -> Snapshot:
        from cudafix.core.machine.probe import probe
        from cudafix.core.machine.target import command_environ

        environ = command_environ(command.argv, self.environ(command), self._request.cwd)
        snapshot = self._assume(probe(self._target_now(), environ))
        self._emit(Probed(snapshot))
        return snapshot

    def _snapshot_from(self, diagnosis: Diagnosis) -> Snapshot:
        from cudafix.core.machine.assumed import snapshot_from_log

        return self._assume(snapshot_from_log(diagnosis.stack))

    def _assume(self, snapshot: Snapshot) -> Snapshot:
        gpu, driver = self._request.assume_gpu, self._request.assume_driver
        if not (gpu or driver):
            return snapshot
        from cudafix.core.machine.assumed import assume_hardware

        return assume_hardware(snapshot, gpu, driver)

    def _check(self, snapshot: Snapshot) -> Observation:
        from cudafix.core.diagnosis.checks.machine import check_machine

        findings = check_machine(snapshot)
        if self._request.deep:
            from cudafix.core.diagnosis.checks.deep import check_deeply

            findings += new_faults(check_deeply(snapshot, self.environ()), findings)
        return Observation(snapshot, findings)

    def _diagnose(
        self, logs: tuple[LogFile, ...], snapshot: Snapshot | None, status: int | None
    ) -> Diagnosis:
        from cudafix.core.diagnosis.diagnose import diagnose

        return diagnose(logs, snapshot, status, self._emit)

    def _diagnose_replay(
        self,
        logs: tuple[LogFile, ...],
        snapshot: Snapshot | None,
        result: CommandResult,
        verifying: bool,
    ) -> Diagnosis:
        if not (result.timed_out or result.cancelled):
            return self._diagnose(logs, snapshot, result.status)
        self._hung |= result.timed_out and not verifying
        # A job that used to fail at once, and now runs on, need not say anything to prove it.
        silence_passes = verifying and not self._hung
        saved = self._diagnose(logs, snapshot, None)
        diagnosis = judge_stopped(saved, result, logs[0].path, silence_passes)
        if not diagnosis.open_findings:
            self._emit(Notice(f"The command ran {result.seconds:.0f} s without failing."))
        return diagnosis
