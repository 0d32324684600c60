"""NVIDIA wheels that are recorded as installed, while their files are gone or are another's."""

from collections.abc import Iterator

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.machine.libraries.survey import LibrarySurvey
from cudafix.core.machine.libraries.wheels import NvidiaWheel, dependents
from cudafix.core.model.finding import Finding


def wheel_faults(survey: LibrarySurvey) -> Iterator[Finding]:
    for wheel in survey.wheels:
        if wheel.missing:
            yield from _gutted(survey, wheel)
        if wheel.altered and wheel.name in survey.wanted_by_torch:
            yield from _overwritten(survey, wheel)


def _gutted(survey: LibrarySurvey, wheel: NvidiaWheel) -> Iterator[Finding]:
    """People delete unused libraries to slim an image, so a missing file must also be missed."""
    gone = [path.name for path in wheel.missing]
    if wheel.name in survey.wanted_by_torch:
        missed = [name for name in gone if name in survey.torch.missing]
    elif not wheel.present and dependents(survey.snapshot, wheel.name):
        missed = [name for name in gone if not _is_found_elsewhere(survey, name)]
    else:
        return
    if missed:
        library = min(missed, key=len)
        yield make_finding(
            "cuda-library-missing",
            f"{wheel.name} {wheel.package.version} is installed, but its {library} is gone",
            {"library": library},
            next_action=f"Reinstall {wheel.name} with --force-reinstall --no-deps.",
        )


def _overwritten(survey: LibrarySurvey, wheel: NvidiaWheel) -> Iterator[Finding]:
    for rival in filter(wheel.overwritten_by, survey.wheels):
        library = min((path.name for path in wheel.altered), key=len)
        yield make_finding(
            "cuda-library-shadowed",
            f"{rival.name} has overwritten the {library} that torch needs from {wheel.name}",
            {"library": library},
            explanation=f"{rival.name} {rival.package.version} and {wheel.name} "
            f"{wheel.package.version} install the same files, and the one installed last wins. "
            "pip check does not notice, and uninstalling either deletes the files of both.",
            next_action=f"Uninstall {rival.name}, then reinstall {wheel.name}.",
        )


def _is_found_elsewhere(survey: LibrarySurvey, name: str) -> bool:
    program = survey.python()
    return program is None or any(program.order.copies(name, program.order.program))
