"""One look at the command and the machine, and how two such looks compare."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from cudafix.core.model.finding import NO_CAUSE, Confirmation, Detail, Diagnosis, Finding
from cudafix.core.model.outcome import CommandResult, LogFile
from cudafix.core.model.snapshot import Snapshot

if TYPE_CHECKING:
    from cudafix.core.session.tracebacks import Traceback

# What tells two faults with one cause apart.
_SUBJECT: tuple[Detail, ...] = ("library", "header", "module", "tool", "package")
_PROGRAMMING_ERROR = re.compile(
    r"^(?:Name|Syntax|Indentation|Tab|UnboundLocal|Key|Index|ZeroDivision|FileNotFound|FileExists)"
    r"Error\b",
    re.MULTILINE,
)
_GPU_WORDS = ("torch", "cuda", "gpu", "nvidia", "device", "accelerator")


@dataclass(frozen=True)
class Observation:
    snapshot: Snapshot
    machine_findings: tuple[Finding, ...] = ()
    diagnosis: Diagnosis = Diagnosis()
    logs: tuple[LogFile, ...] = ()
    replay: CommandResult | None = None
    program: str = ""  # the command's words, and the text of the script that it names
    notes: tuple[str, ...] = ()

    @property
    def failures(self) -> tuple[Finding, ...]:
        """What the command or log failed on; with neither, the machine's faults."""
        if not (self.logs or self.diagnosis.findings):
            return self.machine_findings
        return tuple(self._with_machine(finding) for finding in self.diagnosis.open_findings)

    @property
    def other_faults(self) -> tuple[Finding, ...]:
        return new_faults(self.machine_findings, self.failures)

    @property
    def suspects(self) -> tuple[Finding, ...]:
        """Worth fixing unasked: the failures and, with no sure cause, what could explain them."""
        if not self.failures or any(finding.is_sure for finding in self.failures):
            return self.failures
        return (*filter(self._could_explain, self.other_faults), *self.failures)

    @cached_property
    def traceback(self) -> "Traceback":
        from cudafix.core.session.tracebacks import Traceback, last_traceback

        evidence = [line for finding in self.failures for line in finding.evidence]
        log = self.logs[evidence[0].log if evidence else -1] if self.logs else None
        return last_traceback(log.path) if log and log.path.exists() else Traceback()

    def _could_explain(self, fault: Finding) -> bool:
        """Only if the failure touches the faulty part: a typing error must not replace torch."""
        traceback, replay = self.traceback, self.replay
        if replay and replay.status < 0 and not replay.cancelled:
            return True
        in_own_code = not traceback.frames or traceback.frames[-1].is_users
        if not self.logs or (in_own_code and _PROGRAMMING_ERROR.search(traceback.text)):
            return False
        # A program that gives up on purpose need not say what it looked at.
        gave_up = not traceback.frames or "AssertionError" in traceback.text
        words = f"{traceback.text} {self.program if gave_up else ''}".lower()
        names = [fault.details[key].lower() for key in _SUBJECT if key in fault.details]
        if fault.details.get("package", "torch") == "torch":
            names += _GPU_WORDS
        return any(name in words or name.replace("-", "_") in words for name in names)

    def _with_machine(self, finding: Finding) -> Finding:
        for seen in self.machine_findings:
            if same_fault(finding, seen):
                details = {**seen.details, **finding.details}
                return replace(finding, details=details, confirmation=Confirmation.CONFIRMED)
        return finding


def same_fault(one: Finding, other: Finding) -> bool:
    if all(finding.cause in NO_CAUSE or finding.guessed for finding in (one, other)):
        return _first_line(one) == _first_line(other)
    shared = [key for key in _SUBJECT if key in one.details and key in other.details]
    return one.cause == other.cause and all(one.details[k] == other.details[k] for k in shared)


def new_faults(findings: Sequence[Finding], known: Sequence[Finding]) -> tuple[Finding, ...]:
    return tuple(f for f in findings if not any(same_fault(f, old) for old in known))


def _first_line(finding: Finding) -> str:
    """Without what differs from run to run: times, process ids and temporary folders."""
    text = finding.evidence[0].text if finding.evidence else ""
    return re.sub(r"\S*[/\d]\S*", "", text)
