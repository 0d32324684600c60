"""Whether the machine agrees with a finding that was made from a log."""

from dataclasses import replace

from cudafix.core.diagnosis.causes import CAUSES
from cudafix.core.frameworks.solver import violations
from cudafix.core.model.finding import Confirmation, Finding
from cudafix.core.model.snapshot import Snapshot


def confirmed(finding: Finding, machine: Snapshot, replayed: bool) -> Finding:
    """A replay is never contradicted: it did happen here, perhaps under settings of its own."""
    package = finding.details.get("package")
    for violation in violations(machine):
        blamed = violation.details.get("package", package)
        if violation.cause == finding.cause and package in (None, blamed):
            details = {**violation.details, **finding.details}
            return replace(
                finding, title=violation.title, details=details, confirmation=Confirmation.CONFIRMED
            )
    shown = CAUSES[finding.cause].detect(machine, finding.details)
    if shown:
        return replace(finding, confirmation=Confirmation.CONFIRMED)
    if shown is False and not replayed:
        return replace(finding, confirmation=Confirmation.CONTRADICTED)
    return finding
