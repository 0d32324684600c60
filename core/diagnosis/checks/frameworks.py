"""Frameworks other than torch: builds that do not fit, and libraries that they will not find."""

from collections.abc import Iterator

from cudafix.core import data
from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.frameworks.fit import (
    cannot_run,
    cuda_in_use,
    framework_violations,
    is_meant_for_gpu,
)
from cudafix.core.frameworks.platform import platform_of
from cudafix.core.frameworks.registry import other_frameworks
from cudafix.core.machine.libraries.folders import Owner
from cudafix.core.machine.libraries.survey import LibrarySurvey
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Finding
from cudafix.core.model.snapshot import FrameworkBuild


def framework_faults(survey: LibrarySurvey) -> Iterator[Finding]:
    snapshot, platform = survey.snapshot, platform_of(survey.snapshot)
    for violation in framework_violations(snapshot):
        yield make_finding(violation.cause, violation.title, violation.details)
    for framework, build in other_frameworks(snapshot) if snapshot.probed else ():
        cuda, there = known(build.cuda), cuda_in_use(snapshot, framework)
        # With no GPU in sight, a cluster's module may yet bring them, but not to another CUDA.
        is_odd = bool(there) and cuda not in there and not framework.table.also_for_cpu
        if not cuda or cannot_run(build, platform) or not (platform.has_gpu or is_odd):
            continue
        if is_meant_for_gpu(snapshot, framework, build):
            yield from _overwritten(survey, build, cuda)
            if lacking := [name for name in build.libraries if not is_at_hand(survey, name)]:
                yield make_finding(
                    "cuda-library-missing",
                    f"{build.package} {build.version} is built for CUDA {cuda}, and finds no "
                    + ", ".join(lacking),
                    {"package": build.package, "library": lacking[0], "needed": str(cuda)},
                )


def is_at_hand(survey: LibrarySurvey, library: str) -> bool:
    """Most frameworks also look among NVIDIA's wheels and in toolkits."""
    if any(library in folder.names for folder in survey.own_folders) or survey.finds(library):
        return True
    return any(
        library in s.names and s.owner is not Owner.OTHER_ENVIRONMENT for s in survey.folders
    )


def _overwritten(survey: LibrarySurvey, build: FrameworkBuild, cuda: int) -> Iterator[Finding]:
    own = {each.wheel(cuda) for each in map(data.component_of_library, build.libraries) if each}
    for wheel in (each for each in survey.wheels if each.name in own and each.altered):
        for rival in filter(wheel.overwritten_by, survey.wheels):
            library = min((path.name for path in wheel.altered), key=len)
            yield make_finding(
                "cuda-library-shadowed",
                f"{rival.name} has overwritten the {library} that {build.package} needs from "
                f"{wheel.name}",
                {"package": build.package, "library": library},
                explanation="NVIDIA's wheels for two CUDA majors install the same files, and the "
                "one installed last wins. pip check does not notice.",
                next_action="Use builds for one CUDA major, or an environment for each framework.",
            )
