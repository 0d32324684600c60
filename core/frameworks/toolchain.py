"""Which CUDA toolkit and which host compiler can build for this torch and these GPUs."""

from packaging.version import Version

from cudafix.core import data
from cudafix.core.frameworks.platform import gpu_label, installed_torch, platform_of
from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import Snapshot

_FIRST_GCC_FOR_STANDARD = {14: 5, 17: 7, 20: 10}


def toolkit_objections(
    snapshot: Snapshot, cuda: Version, minimum: Version | None = None, same_minor: bool = False
) -> tuple[str, ...]:
    """Why a toolkit of version `cuda` cannot do the build. Empty where it can."""
    cuda = Version(f"{cuda.major}.{cuda.minor}")
    found = [*_against_torch(snapshot, cuda, same_minor), *_against_gpus(snapshot, cuda)]
    if minimum and cuda.release < minimum.release[:2]:
        found.append(f"CUDA {cuda} is older than the CUDA {minimum} that the source needs")
    glibc = known(snapshot.host.glibc)
    if glibc and (floor := data.minimum_cuda_for_glibc(glibc)) and cuda < floor:
        found.append(f"the headers of CUDA {cuda} clash with glibc {glibc}, until CUDA {floor}")
    return tuple(found)


def choose_toolkit(
    snapshot: Snapshot, minimum: Version | None = None, same_minor: bool = False
) -> data.CudaRelease | None:
    """The release to fetch: torch's own, or else the nearest that fits, a later one first."""
    fitting = [
        release
        for release in data.cuda_releases()
        if not toolkit_objections(snapshot, release.version, minimum, same_minor)
    ]
    aim = _torch_cuda(snapshot) or platform_of(snapshot).driver_cuda
    later = [release for release in fitting if aim and release.version >= aim]
    return later[0] if later else next(reversed(fitting), None)


def compiler_objections(
    snapshot: Snapshot, cuda: Version | None, family: str, version: Version, cxx_standard: int = 0
) -> tuple[str, ...]:
    """Why this compiler cannot serve nvcc `cuda` and torch's headers. Empty where it can."""
    release = data.cuda_release(cuda) if cuda else None
    found = []
    if release:
        newest = release.gcc_max if family == "gcc" else release.clang_max
        if newest and version.major > newest:
            found.append(
                f"{family} {version.major} is too new for CUDA {release.version}, "
                f"which stops at {family} {newest}"
            )
    oldest = _oldest_gcc(snapshot, release, cxx_standard)
    if family == "gcc" and version.major < oldest:
        found.append(f"gcc {version.major} is too old: this build needs gcc {oldest} or later")
    return tuple(found)


def choose_gcc(snapshot: Snapshot, cuda: Version, cxx_standard: int = 0) -> int | None:
    """The major to fetch: the system's own where it fits, or else the nearest to it.

    A newer gcc than the system's makes modules that its libstdc++ may be too old to load.
    """
    older = [each for each in data.cuda_releases() if each.version <= cuda]
    if not older:
        return None
    release = older[-1]
    oldest = _oldest_gcc(snapshot, release, cxx_standard)
    if oldest > release.gcc_max:
        return None
    present = known(snapshot.cxx_compiler)
    system = known(present.version) if present and present.family == "gcc" else None
    return max(oldest, min(system.major, release.gcc_max)) if system else release.gcc_max


def _torch_release(snapshot: Snapshot) -> data.TorchRelease | None:
    """The newest known release up to the installed one: demands on a compiler only grow."""
    torch = known(snapshot.torch)
    reached = [each for each in data.torch_releases() if torch and each.version <= torch.version]
    return reached[-1] if reached else None


def _torch_cuda(snapshot: Snapshot) -> Version | None:
    torch = installed_torch(snapshot, platform_of(snapshot))
    return known(torch.cuda) if torch else None


def _oldest_gcc(snapshot: Snapshot, cuda: data.CudaRelease | None, cxx_standard: int) -> int:
    torch = _torch_release(snapshot)
    standards = (cxx_standard or (torch.cxx_default if torch else 0), torch.cxx_min if torch else 0)
    return max(
        _FIRST_GCC_FOR_STANDARD.get(max(standards), 0),
        (torch.gcc_min if torch else None) or 0,
        (cuda.gcc_min if cuda else None) or 0,
    )


def _against_torch(snapshot: Snapshot, cuda: Version, same_minor: bool) -> list[str]:
    torchs = _torch_cuda(snapshot)
    if torchs is None:
        offered = platform_of(snapshot).driver_cuda
        too_new = offered is not None and cuda.major > offered.major
        return [f"the driver stops at CUDA {offered} and cannot run CUDA {cuda}"] if too_new else []
    if cuda.major != torchs.major or (same_minor and cuda.minor != torchs.minor):
        return [f"the toolkit is CUDA {cuda}, but torch was built with CUDA {torchs}"]
    return []


def _against_gpus(snapshot: Snapshot, cuda: Version) -> list[str]:
    return [
        f"CUDA {cuda} cannot compile for {gpu_label(capability)}"
        for capability in platform_of(snapshot).capabilities
        if not _compiles_for(cuda, capability)
    ]


def _compiles_for(cuda: Version, capability: int) -> bool:
    if release := data.cuda_release(cuda):
        return capability in release.archs
    generation = data.generation(capability)
    if generation is None:
        return True
    return (generation.first_cuda or cuda) <= cuda <= (generation.last_cuda or cuda)
