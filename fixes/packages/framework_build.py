"""Give JAX, TensorFlow, onnxruntime, CuPy or another framework the build that fits here."""

from collections.abc import Callable, Iterator

from cudafix.core import data
from cudafix.core.data.frameworks import CudaBuild
from cudafix.core.diagnosis.checks.frameworks import is_at_hand
from cudafix.core.frameworks.fit import (
    builds_on_offer,
    cannot_run,
    cuda_in_use,
    has_other_vendor,
    majors_installed,
)
from cudafix.core.frameworks.framework import Framework
from cudafix.core.frameworks.platform import platform_of
from cudafix.core.frameworks.registry import TORCH, framework_blamed, other_frameworks
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Decline
from cudafix.core.model.snapshot import FrameworkBuild, Snapshot
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.packages.implied import stated_version, with_implied_facts
from cudafix.fixes.packages.switch_build import CANNOT_RUN, sharing_files, switch_build

# The offers that would mend a fault, each with the reason.
_Choice = Callable[[Situation, Framework, FrameworkBuild | None], Iterator[tuple[CudaBuild, str]]]


def plan(situation: Situation) -> Planned:
    situation = with_implied_facts(situation)
    snapshot, cause = situation.snapshot, situation.finding.cause
    for framework in _suspects(situation):
        build = framework.installed(snapshot)
        if build is None and snapshot.probed:
            continue
        if build and snapshot.packages[build.package].installer == "conda":
            return Decline(f"conda installed {build.package}: ask it for a build for this CUDA.")
        for offer, why in _CHOICES[cause](situation, framework, build):
            return [switch_build(situation, framework, build, offer, why)]
        if cause == "torch-cpu-only" and framework.table.builds and has_other_vendor(snapshot):
            return Decline("This environment is for another vendor's GPU, so no CUDA build fits.")
    return ()


def _suspects(situation: Situation) -> list[Framework]:
    """A fault of libraries may name only torch, or no one, and still be another's doing."""
    blamed = framework_blamed(situation.finding)
    if blamed and blamed is not TORCH:
        return [blamed]
    library, cause = situation.finding.details.get("library", ""), situation.finding.cause
    return [
        framework
        for framework, build in other_frameworks(situation.snapshot)
        if cause == "cuda-library-shadowed"
        or (framework.name == "vllm" and cause in CANNOT_RUN)  # torch cannot move without it
        or (cause == "cuda-library-missing" and not blamed and library in build.libraries)
    ]


def _for_gpu(
    situation: Situation, framework: Framework, build: FrameworkBuild | None
) -> Iterator[tuple[CudaBuild, str]]:
    if build is None or build.device != "cuda":
        for offer in builds_on_offer(situation.snapshot, framework, build):
            yield offer, f"The installed {framework.title} has no CUDA code"


def _that_runs(
    situation: Situation, framework: Framework, build: FrameworkBuild | None
) -> Iterator[tuple[CudaBuild, str]]:
    platform = platform_of(situation.snapshot)
    violation = cannot_run(build, platform) if build else None
    is_too_new = situation.finding.cause == "driver-too-old" and not situation.snapshot.probed
    for offer in builds_on_offer(situation.snapshot, framework, build):
        if violation:
            yield offer, violation.title
        elif is_too_new and platform.driver_cuda and not (build and build.cuda == offer.cuda):
            yield offer, f"The driver stops at CUDA {platform.driver_cuda}"


def _for_the_libraries_here(
    situation: Situation, framework: Framework, build: FrameworkBuild | None
) -> Iterator[tuple[CudaBuild, str]]:
    snapshot, survey = situation.snapshot, situation.libraries
    offers = builds_on_offer(snapshot, framework, build)
    if not snapshot.probed or build is None:
        cuda = _cuda_in_log(situation) or (known(build.cuda) if build else None)
        own = (each for each in offers if each.extra and each.cuda == (cuda or each.cuda))
        yield from ((each, "Its extra installs the NVIDIA wheels that it needs") for each in own)
        return
    lacking = [name for name in build.libraries if not is_at_hand(survey, name)]
    there = cuda_in_use(snapshot, framework)[:1]
    why = f"{build.package} {build.version} needs {', '.join(lacking)}"
    for offer in offers if lacking else ():
        is_served = offer.libraries and all(is_at_hand(survey, n) for n in offer.libraries)
        if is_served or (offer.extra and there == [offer.cuda] != [build.cuda]):
            yield offer, f"{why}, and the libraries that are here serve another build"
    for offer in offers if lacking else ():
        # The extra would overwrite another CUDA's cuDNN and NCCL, or move those that torch pins.
        is_free = not snapshot.torch_cuda and there in ([], [offer.cuda])
        brings_them = offer.extra and set(lacking) <= set(offer.libraries)
        if brings_them and is_free and not _has_wheels_for(snapshot, lacking, offer.cuda):
            yield offer, f"{why}, which its extra installs as wheels"


def _for_one_cuda(
    situation: Situation, framework: Framework, build: FrameworkBuild | None
) -> Iterator[tuple[CudaBuild, str]]:
    snapshot = situation.snapshot
    there = cuda_in_use(snapshot, framework)[:1]
    if build is None or not there or known(build.cuda) in (None, *there):
        return
    component = data.component_of_library(situation.finding.details.get("library", ""))
    may_be_overwritten = component is None or component.always_suffixed
    if may_be_overwritten and any(len(names) > 1 for names in sharing_files(snapshot)):
        why = f"NVIDIA's wheels for CUDA {build.cuda} and {there[0]} overwrite each other"
        offers = builds_on_offer(snapshot, framework, build)
        yield from ((offer, why) for offer in offers if offer.cuda in there)


def _with_one_set_of_parts(
    situation: Situation, framework: Framework, build: FrameworkBuild | None
) -> Iterator[tuple[CudaBuild, str]]:
    majors = majors_installed(situation.snapshot, framework)
    for offer in builds_on_offer(situation.snapshot, framework, build) if majors[1:] else ():
        yield offer, f"{framework.title} can load the parts for only one CUDA"


def _has_wheels_for(snapshot: Snapshot, libraries: list[str], cuda: int) -> bool:
    """Then they are damaged or of another release, which installing an extra may not mend."""
    components = filter(None, map(data.component_of_library, libraries))
    return all(component.wheel(cuda) in snapshot.packages for component in components)


def _cuda_in_log(situation: Situation) -> int | None:
    needed = stated_version(situation.finding, "needed")
    library = situation.finding.details.get("library", "")
    return known(data.cuda_major_of([library])) or (needed.major if needed else None)


_CHOICES: dict[str, _Choice] = {
    "torch-cpu-only": _for_gpu,
    "driver-too-old": _that_runs,
    "gpu-arch-unsupported": _that_runs,
    "cuda-library-missing": _for_the_libraries_here,
    "cuda-library-shadowed": _for_one_cuda,
    "packages-overlap": _with_one_set_of_parts,
}
PLANNER = Planner(frozenset(_CHOICES), plan, rank=-2)
