"""One look at the command and the machine, and how two such looks compare."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cudafix.core.model.finding import NO_CAUSE, Confirmation, Detail, Diagnosis, Finding
from cudafix.core.model.outcome import CommandResult, LogFile
from cudafix.core.model.snapshot import Snapshot

# What tells two faults with one cause apart.
_SUBJECT: tuple[Detail, ...] = ("library", "header", "module", "tool", "package")


@dataclass(frozen=True)
class Observation:
    snapshot: Snapshot
    machine_findings: tuple[Finding, ...] = ()
    diagnosis: Diagnosis = Diagnosis()
    logs: tuple[LogFile, ...] = ()
    replay: CommandResult | None = None

    @property
    def failures(self) -> tuple[Finding, ...]:
        """What the command or log failed on; with neither, the machine's faults."""
        if not self.logs:
            return self.machine_findings
        return tuple(self._with_machine(finding) for finding in self.diagnosis.open_findings)

    @property
    def other_faults(self) -> tuple[Finding, ...]:
        return new_faults(self.machine_findings, self.failures)

    @property
    def suspects(self) -> tuple[Finding, ...]:
        """Worth fixing unasked: the failures, or the machine's faults where no cause is sure."""
        unexplained = self.failures and not any(finding.is_sure for finding in self.failures)
        guesses = tuple(finding for finding in self.failures if finding.guessed)
        return (*self.other_faults, *guesses) if unexplained else self.failures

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
