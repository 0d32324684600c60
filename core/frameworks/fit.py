"""Whether a framework's build fits this machine, and which published build would.

torch is judged by the solver, which knows each of its builds' kernels.
"""

from collections.abc import Iterator

from cudafix.core import data
from cudafix.core.data.frameworks import CudaBuild
from cudafix.core.frameworks.framework import Framework
from cudafix.core.frameworks.platform import Platform, gpu_label, platform_of
from cudafix.core.frameworks.registry import (
    SAFEST_CUDA,
    framework_of,
    installed_frameworks,
    other_frameworks,
)
from cudafix.core.frameworks.solution import Violation
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Detail
from cudafix.core.model.snapshot import FrameworkBuild, Snapshot
from cudafix.core.packages.requirements import admits, requirements_on


def framework_violations(snapshot: Snapshot) -> Iterator[Violation]:
    platform = platform_of(snapshot)
    for framework, build in other_frameworks(snapshot):
        yield from framework.out_of_step(snapshot)
        if len(majors := majors_installed(snapshot, framework)) > 1:
            named = " and ".join(map(str, majors))
            title = f"{framework.title} has its parts for both CUDA {named}, which clash"
            yield Violation("packages-overlap", title, build.name, {"package": build.package})
        if not platform.has_gpu:
            continue
        if build.device == "cpu":
            found = _cpu_build(snapshot, framework, build, platform)
        else:
            found = cannot_run(build, platform)
        if found and is_meant_for_gpu(snapshot, framework, build):
            yield found


def cannot_run(build: FrameworkBuild, platform: Platform) -> Violation | None:
    """The GPU comes first: a newer driver cannot add kernels to a build."""
    cuda, offered = known(build.cuda), platform.driver_cuda
    built = f"{build.package} {build.version} is built for CUDA {cuda}"
    details: dict[Detail, str] = {"package": build.package}
    if cuda and (dropped := _dropped_by(cuda, platform)):
        title = f"{built}, which has dropped {gpu_label(dropped)}"
        return Violation(
            "gpu-arch-unsupported", title, build.name, details | {"arch": str(dropped)}
        )
    if cuda and offered and offered.major < cuda:
        details |= {"needed": str(cuda), "found": str(offered)}
        title = f"{built}, but the driver stops at CUDA {offered}"
        return Violation("driver-too-old", title, "driver", details)
    return None


def majors_installed(snapshot: Snapshot, framework: Framework) -> list[int]:
    builds = framework.table.builds
    return sorted({each.cuda for each in builds if snapshot.packages.keys() & set(each.parts)})


def is_meant_for_gpu(snapshot: Snapshot, framework: Framework, build: FrameworkBuild) -> bool:
    """What can also work on the CPU is often there only because another package needs it."""
    if build.device == "cuda" and not framework.table.also_for_cpu:
        return True
    if build.package.endswith("-cpu") or has_other_vendor(snapshot):
        return False
    askers = requirements_on(snapshot, build.package)
    if all(framework_of(asker) is framework for asker in askers):
        return True
    another_has_the_gpu = any(
        other is not framework and each.device == "cuda" and not other.table.also_for_cpu
        for other, each in installed_frameworks(snapshot)
    )
    return build.package not in framework.table.cpu_packages and not another_has_the_gpu


def has_other_vendor(snapshot: Snapshot) -> bool:
    return any(build.device in ("rocm", "xpu") for build in snapshot.frameworks)


def cuda_in_use(snapshot: Snapshot, besides: Framework) -> list[int]:
    """The majors of the environment's other frameworks, torch's first."""
    others = (build for build in snapshot.frameworks if build.name != besides.name)
    return [cuda for build in others if (cuda := known(build.cuda))]


def builds_on_offer(
    snapshot: Snapshot, framework: Framework, installed: FrameworkBuild | None
) -> list[CudaBuild]:
    """Those that can run here, best first: for the CUDA that is there, then the same release."""
    platform = platform_of(snapshot)
    if has_other_vendor(snapshot) or not _has_builds_for(framework, platform):
        return []
    there = cuda_in_use(snapshot, framework)[:1]
    toolkits = [version.major for each in snapshot.toolkits if (version := known(each.version))]

    def cost(offer: CudaBuild) -> tuple[bool, ...]:
        return (
            offer.cuda not in there,
            installed is not None and not admits(offer.releases, installed.version),
            # An extra brings its own libraries, so a toolkit is of no help to it.
            not offer.extra and offer.cuda not in toolkits,
            offer.cuda != SAFEST_CUDA,
        )

    offers = reversed(framework.table.builds)
    return sorted((offer for offer in offers if _runs(offer.cuda, platform)), key=cost)


def _cpu_build(
    snapshot: Snapshot, framework: Framework, build: FrameworkBuild, platform: Platform
) -> Violation | None:
    if not _has_builds_for(framework, platform) and framework.table.builds:
        return None
    title = f"{build.package} {build.version} is a CPU build, so it cannot use this machine's GPU"
    return Violation("torch-cpu-only", title, build.name, {"package": build.package})


def _has_builds_for(framework: Framework, platform: Platform) -> bool:
    on_linux = platform.system == "Linux" and not platform.jetson
    return on_linux and platform.machine in framework.table.processors


def _runs(cuda: int, platform: Platform) -> bool:
    generations = filter(None, map(data.generation, platform.capabilities))
    too_new = any(each.first_cuda and each.first_cuda.major > cuda for each in generations)
    driver_fits = platform.driver_cuda is None or cuda <= platform.driver_cuda.major
    return driver_fits and not too_new and not _dropped_by(cuda, platform)


def _dropped_by(cuda: int, platform: Platform) -> int | None:
    """The newest GPU, if this CUDA cannot target it. An older one may only drive a display."""
    newest = data.generation(platform.capabilities[-1]) if platform.capabilities else None
    dropped = newest and newest.last_cuda and newest.last_cuda.major < cuda
    return newest.capability if newest and dropped else None
