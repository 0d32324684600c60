"""Whether the one binary that bitsandbytes picks can load. Its others are for other CUDAs."""

from collections.abc import Iterator
from dataclasses import replace

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.diagnosis.checks.load_failures import library_finding, worst_first
from cudafix.core.frameworks.bitsandbytes import NAME, OVERRIDE, override, stale_override
from cudafix.core.loader.failures import DamagedLibrary
from cudafix.core.machine.libraries.survey import LibrarySurvey
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Finding


def bitsandbytes_faults(survey: LibrarySurvey) -> Iterator[Finding]:
    attempt, torch = survey.bitsandbytes, known(survey.snapshot.torch)
    if not torch or stale_override(survey.snapshot, torch):
        return  # the versions already say so
    for failure in worst_first(attempt.failures):
        if isinstance(failure, DamagedLibrary) and not attempt.libraries:
            title = f"{NAME} cannot load its {failure.found.path.name}: {failure.reason}"
            yield make_finding("bnb-binary-missing", title, {"package": NAME})
        elif finding := library_finding(failure, attempt, NAME):
            details = {**finding.details, "package": NAME}
            if override(survey.snapshot):
                details.setdefault("variable", OVERRIDE)
            yield replace(finding, details=details)
            return
