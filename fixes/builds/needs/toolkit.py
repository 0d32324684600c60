"""A CUDA toolkit that fits: the one in use, another that is here, or one of cudafix's own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from cudafix.core import data
from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.frameworks import toolchain
from cudafix.core.frameworks.fit import has_other_vendor
from cudafix.core.model.fact import Absent, Unknown, known
from cudafix.core.model.finding import Finding
from cudafix.core.model.snapshot import Gpu, Snapshot, Toolkit
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.fixes.builds.job import Job
from cudafix.fixes.builds.needs.architectures import listed_archs
from cudafix.fixes.builds.own_toolkit import OwnToolkit, completed_toolkit, downloaded_toolkit
from cudafix.fixes.builds.remedy import NOTHING, Remedy, setting

_COMPILER_COMPONENTS = frozenset({"cudart", "crt", "cccl"})
_TOOLKIT_CAUSES = frozenset(
    """nvcc-missing toolkit-torch-mismatch cuda-headers-missing cuda-headers-mixed
    link-library-missing system-headers-incompatible""".split()
)


@dataclass(frozen=True)
class ToolkitChoice:
    remedy: Remedy = NOTHING
    home: Path | None = None  # None where the build needs no toolkit, or none can be had
    version: Version | None = None
    untested: bool = False  # laid out by this plan


def toolkit_choices(job: Job) -> Iterator[ToolkitChoice]:
    """Least change first, and always at least one."""
    current = known(job.snapshot.build_toolkit)
    problems = _current_problems(job) if job.demands.cuda else ()
    if not problems:
        yield (
            ToolkitChoice(NOTHING, current.root, known(current.version))
            if current and job.demands.cuda
            else ToolkitChoice()
        )
        return
    present = sorted(job.snapshot.toolkits, key=lambda toolkit: _distance(job, toolkit))
    if ready := next((t for t in present if _is_ready(job, t, current)), None):
        yield _point_at(job, ready, problems)
    elif base := next((toolkit for toolkit in present if _can_complete(job, toolkit)), None):
        yield _set_up(job, completed_toolkit(job, base), problems)
    own = _downloaded(job)
    if isinstance(own, str):
        yield ToolkitChoice(Remedy("set-up-toolkit", findings=problems, blocked=own))
    else:
        yield _set_up(job, own, problems)


def _stack(job: Job) -> Snapshot:
    """What a toolkit must fit. torch has no say in a build that does not use it."""
    bound = job.demands.torch or job.demands.same_minor
    stack = job.snapshot if bound else replace(job.snapshot, torch=Absent())
    if stack.hardware.capabilities:
        return stack
    # With no GPU in sight, the list says what they will be, if any toolkit can serve them all.
    gpus = tuple(Gpu(index, "", arch) for index, arch in enumerate(listed_archs(job)))
    listed = replace(stack, hardware=replace(stack.hardware, gpus=gpus))
    return listed if gpus and toolchain.choose_toolkit(listed) else stack


def _current_problems(job: Job) -> tuple[Finding, ...]:
    current = job.snapshot.build_toolkit
    if isinstance(current, Toolkit):
        problems = tuple(_problems(job, current))
    elif isinstance(current, Absent):
        problems = (make_finding("nvcc-missing", f"There is no CUDA compiler: {current.reason}"),)
    else:
        problems = ()
    unseen = job.cause == "toolkit-too-old" and isinstance(current, Unknown)
    if (job.cause in _TOOLKIT_CAUSES or unseen) and not any(
        problem.cause == job.cause for problem in problems
    ):
        return (*problems, job.situation.finding)
    return problems


def _problems(job: Job, toolkit: Toolkit) -> Iterator[Finding]:
    root, version = toolkit.root, toolkit.version
    if isinstance(toolkit.nvcc, Absent):
        yield make_finding("nvcc-missing", f"There is no CUDA compiler: {toolkit.nvcc.reason}")
        return
    if isinstance(version, Unknown):
        yield make_finding("nvcc-missing", f"The nvcc in {root} does not work: {version.reason}")
    elif isinstance(version, Version):
        yield from _version_problems(job, version)
    if toolkit.wraps:
        title = f"torch takes {root} for the toolkit, but it only forwards to {toolkit.wraps}"
        yield make_finding("link-library-missing", title)
        return
    if toolkit.mixed:
        yield make_finding("cuda-headers-mixed", f"In {root}, {toolkit.mixed}")
    if missing := sorted((_COMPILER_COMPONENTS | job.demands.components) & set(toolkit.missing)):
        yield make_finding(
            "cuda-headers-missing", f"{root} lacks the headers of {', '.join(missing)}"
        )
    if unlinkable := _unlinkable(job, toolkit):
        yield make_finding(
            "link-library-missing", f"{root} has no {' or '.join(unlinkable)} to link"
        )


def _version_problems(job: Job, version: Version) -> Iterator[Finding]:
    demands, stack = job.demands, _stack(job)
    objections = toolchain.toolkit_objections(stack, version, demands.cuda_min, demands.same_minor)
    if objections:
        yield make_finding(_cause_of_unfit(job, version), "; ".join(objections))


def _cause_of_unfit(job: Job, version: Version) -> str:
    wanted, glibc = _stack(job).torch_cuda, known(job.snapshot.host.glibc)
    if wanted and (wanted.major != version.major or job.demands.same_minor):
        return "toolkit-torch-mismatch"
    if glibc and version < (data.minimum_cuda_for_glibc(glibc) or version):
        return "system-headers-incompatible"
    release = data.cuda_release(version)
    if release and any(gpu < min(release.archs) for gpu in _stack(job).hardware.capabilities):
        return "toolkit-too-new"
    return "toolkit-too-old"


def _unlinkable(job: Job, toolkit: Toolkit) -> list[str]:
    linked = [c.libraries[0] for c in data.components() if c.name in job.demands.links]
    absent = [name for name in linked if not job.situation.builds.can_link(toolkit.root, name)]
    return [f"{name}.so" for name in ([] if toolkit.links_cudart else ["libcudart"]) + absent]


def _distance(job: Job, toolkit: Toolkit) -> int:
    """From torch's CUDA minor: a newer nvcc can emit PTX that the driver does not know."""
    wanted, version = _stack(job).torch_cuda, known(toolkit.version)
    return abs(version.minor - wanted.minor) if wanted and version else 0


def _is_ready(job: Job, toolkit: Toolkit, current: Toolkit | None) -> bool:
    # A build that found no nvcc in a working toolkit was not told where it is.
    is_other = current is None or toolkit.root != current.root or job.cause == "nvcc-missing"
    return (
        is_other and job.situation.builds.is_flat(toolkit.root) and not any(_problems(job, toolkit))
    )


def _can_complete(job: Job, toolkit: Toolkit) -> bool:
    """Its compiler works, and it lacks only libraries, their headers or the usual layout."""
    version = known(toolkit.version)
    if not (version and known(toolkit.nvcc)) or toolkit.mixed or toolkit.root == Path("/usr"):
        return False
    whole = not _COMPILER_COMPONENTS & set(toolkit.missing)
    return whole and not any(_version_problems(job, version))


def _point_at(job: Job, toolkit: Toolkit, problems: tuple[Finding, ...]) -> ToolkitChoice:
    version = known(toolkit.version)
    title = f"Build with CUDA {version} from {toolkit.root}"
    remedy = Remedy("set-cuda-home", title, problems, edits=_edits(job, toolkit.root))
    return ToolkitChoice(remedy, toolkit.root, version)


def _set_up(job: Job, own: OwnToolkit, problems: tuple[Finding, ...]) -> ToolkitChoice:
    remedy = Remedy("set-up-toolkit", own.title, problems, own.steps, _edits(job, own.home))
    return ToolkitChoice(remedy, own.home, own.version, untested=True)


def _edits(job: Job, home: Path) -> tuple[VariableEdit, ...]:
    if job.reads_cuda_home:
        return (setting("CUDA_HOME", home),)
    # The bin folder of /usr or of a conda environment would bring another Python with it.
    if re.fullmatch(r"home|cu(da)?[-_]?[\d.]*|[\d.]+", home.name):
        return setting("CUDA_HOME", home), VariableEdit("PATH", Action.PREPEND, str(home / "bin"))
    return setting("CUDA_HOME", home), setting("CUDACXX", home / "bin/nvcc")


def _downloaded(job: Job) -> OwnToolkit | str:
    """Or the reason why there is none to download."""
    demands, wanted = job.demands, _stack(job).torch_cuda
    if has_other_vendor(job.snapshot):
        return "This torch is not for NVIDIA's GPUs, so a CUDA toolkit would not help."
    if not (wanted or job.snapshot.probed):
        return "The toolkit must match torch's CUDA, which the log does not state."
    if release := toolchain.choose_toolkit(_stack(job), demands.cuda_min, demands.same_minor):
        return downloaded_toolkit(job, release)
    objections = wanted and toolchain.toolkit_objections(
        _stack(job), wanted, demands.cuda_min, demands.same_minor
    )
    reason = f" ({'; '.join(objections)})" if objections else ""
    return f"No CUDA toolkit fits this torch, GPU and glibc together{reason}."
