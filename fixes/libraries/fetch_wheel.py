"""Download the NVIDIA wheel that holds a missing library.

It is unpacked beside the environment: inside, it could replace or overwrite a wheel of torch's.
"""

from dataclasses import dataclass

from cudafix.core import data
from cudafix.core.loader import names
from cudafix.core.machine.libraries.missing import Want, likely_majors, want_of
from cudafix.core.model.plan import Decline, Extent, Plan
from cudafix.core.model.variables import Action
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.install_tool import own_folder
from cudafix.fixes.installer import folder_steps
from cudafix.fixes.libraries.path_steps import LIBRARY_PATH, add_to_path
from cudafix.fixes.libraries.set_by_command import also_in_command

# cuDNN 8 has no build for CUDA 13, and libnvToolsExt left the wheels at 12.9.
_CUDNN_FOR_CUDA = {8: (11, 12), 9: (11, 12, 13)}
_LAST_WITH_TOOLS_EXT = "<12.9"


@dataclass(frozen=True)
class _Wheel:
    requirement: str
    folder: str


def plan(situation: Situation) -> Planned:
    want = want_of(situation.libraries, situation.finding.details)
    if want is None or (want.by_torch and situation.libraries.wanted_by_torch):
        return ()  # torch's own wheels belong in the environment
    for major in likely_majors(want, situation.snapshot):
        wheels = [_wheel(library, major) for library in want.libraries]
        if all(wheels):
            return [_plan(situation, list(dict.fromkeys(filter(None, wheels))))]
    return Decline(_why_not(want))


def _plan(situation: Situation, wheels: list[_Wheel]) -> Plan:
    requirements = [wheel.requirement for wheel in wheels]
    folder = own_folder(situation, "libraries", *requirements)
    what = ", ".join(requirements)
    return Plan(
        "fetch-library",
        f"Download {what} and set {LIBRARY_PATH}",
        (
            *folder_steps(situation, requirements, folder, f"Download and unpack {what}"),
            add_to_path((folder / wheel.folder / "lib" for wheel in wheels), Action.APPEND),
        ),
        Extent.WHEEL,
        "NVIDIA publishes the library as a wheel. No package of the environment is changed.",
        (f"Deleting {folder} would bring the fault back.",),
    )


def _wheel(library: str, major: int) -> _Wheel | None:
    """Made from the tables alone: the name may be a log's text."""
    component = data.component_of_library(library.replace("-builtins", ""))
    if component is None or library.endswith(".so") or not data.soname("libcudart", major):
        return None
    versions = _versions(component.name, library, major)
    if versions is None:
        return None
    return _Wheel(component.wheel(major) + versions, component.folder(major))


def _versions(component: str, library: str, major: int) -> str | None:
    numbers = names.version_numbers(library)
    if component == "cudnn":
        fitting = (
            n for n, majors in _CUDNN_FOR_CUDA.items() if (n,) == numbers and major in majors
        )
        return next((f"=={number}.*" for number in fitting), None)
    if component == "nvtx":
        return _LAST_WITH_TOOLS_EXT if major in data.cuda_majors_of_soname(library) else None
    if "-builtins" in library or (component == "cupti" and len(numbers) == 2):
        releases = (each.version for each in data.cuda_releases())
        return next((f"=={each}.*" for each in releases if each.release == numbers), None)
    if names.only_cuda_major(library) == major and numbers[0] == major:
        return f"=={major}.*"
    return "" if major in data.cuda_majors_of_soname(library) else None


def _why_not(want: Want) -> str:
    if any(library.endswith(".so") for library in want.libraries):
        return "the error does not say which version of the library is needed"
    return "no NVIDIA wheel that cudafix knows holds this library"


PLANNER = also_in_command(Planner(frozenset({"cuda-library-missing"}), plan))
