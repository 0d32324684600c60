"""bitsandbytes loads one binary, named after torch's CUDA version. Which releases have it?"""

from collections.abc import Sequence

from packaging.version import Version

from cudafix.core import data
from cudafix.core.frameworks.platform import Platform, installed_torch, platform_of
from cudafix.core.frameworks.solution import Violation
from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import Snapshot, Torch
from cudafix.core.packages.requirements import admits

NAME = "bitsandbytes"
OVERRIDE = "BNB_CUDA_VERSION"

_OVERRIDE_FROM = Version("0.41.0")
_EMPTY_OVERRIDE_FROM = Version("0.50.0")  # earlier releases take an empty value for none
_NO_TRITON_OPS_FROM = Version("0.45.1")
_AARCH64_FROM = Version("0.46.0")
_NO_MAXWELL_FROM = Version("0.48.0")
_NEAREST_MINOR_FROM = Version("0.50.0")
_TRITON_WITHOUT_OPS = Version("3.2")
_TORCH_WITH_THAT_TRITON = Version("2.6")


def binary_for(version: Version, cuda: Version, shipped: Sequence[Version]) -> Version | None:
    """The CUDA version of the binary that this release picks for a torch built with `cuda`."""
    wanted = Version(f"{cuda.major}.{cuda.minor}")
    if wanted in shipped:
        return wanted
    if version < _NEAREST_MINOR_FROM:
        return None
    same_major = [each for each in shipped if each.major == cuda.major]
    lower = [each for each in same_major if each < wanted]
    return max(lower) if lower else min(same_major, default=None)


def shipped_binaries(snapshot: Snapshot) -> tuple[Version, ...] | None:
    """The installed files where they were seen, or else those of the published wheel."""
    package = snapshot.packages.get(NAME)
    if package is None:
        return None
    if (seen := known(snapshot.bitsandbytes_binaries)) is not None:
        return seen
    wheels = data.bitsandbytes_wheels()
    return next((each.cuda for each in wheels if each.version == package.version), None)


def missing_binary(snapshot: Snapshot, torch: Torch) -> Violation | None:
    cuda, shipped = known(torch.cuda), shipped_binaries(snapshot)
    if cuda is None or shipped is None:
        return None
    version = snapshot.packages[NAME].version
    if binary_for(version, cuda, shipped):
        return None
    title = f"bitsandbytes {version} has no binary for CUDA {cuda}, which torch was built with"
    return Violation("bnb-binary-missing", title, NAME, {"package": NAME, "needed": str(cuda)})


def override(snapshot: Snapshot) -> str | None:
    """The value of BNB_CUDA_VERSION, where the installed release obeys it."""
    package, value = snapshot.packages.get(NAME), snapshot.variables.get(OVERRIDE)
    first = _OVERRIDE_FROM if value else _EMPTY_OVERRIDE_FROM
    return value if package and package.version >= first else None


def stale_override(snapshot: Snapshot, torch: Torch) -> Violation | None:
    """The variable picks a file and turns off any fallback, so that file must be able to load."""
    value, cuda, shipped = override(snapshot), known(torch.cuda), shipped_binaries(snapshot)
    if value is None or cuda is None or shipped is None:
        return None
    forced = data.cuda_of_variant(f"cu{value}")
    if not value:
        problem = "is set and empty, which this bitsandbytes refuses"
    elif forced is None or forced not in shipped:
        problem = "names a binary that this bitsandbytes does not have"
    elif forced.major != cuda.major and not _has_runtime(snapshot, forced.major):
        problem = f"forces a binary for CUDA {forced.major}, but torch brings CUDA {cuda}"
    else:
        return None
    title = f"{OVERRIDE}={value} {problem}"
    return Violation("bnb-binary-missing", title, NAME, {"package": NAME, "variable": OVERRIDE})


def imports_triton_ops(snapshot: Snapshot) -> bool:
    package = snapshot.packages.get(NAME)
    return package is not None and package.version < _NO_TRITON_OPS_FROM


def nearest_release(snapshot: Snapshot, torch: Torch | None = None) -> Version | None:
    """The published release nearest the installed one that works with `torch`, or today's."""
    platform = platform_of(snapshot)
    torch = torch or installed_torch(snapshot, platform)
    if torch is None or not platform.has_published_builds:
        return None
    wheels = data.bitsandbytes_wheels()
    package = snapshot.packages.get(NAME)
    here = sum(each.version < package.version for each in wheels) if package else len(wheels)
    fitting = [
        (abs(place - here), -place, wheel.version)
        for place, wheel in enumerate(wheels)
        if _has_binary(wheel, torch)
        and _installs(wheel, torch, platform)
        and not (wheel.version < _NO_TRITON_OPS_FROM and _lacks_triton_ops(snapshot, torch))
    ]
    return min(fitting)[2] if fitting else None


def _has_binary(wheel: data.BitsandbytesWheel, torch: Torch) -> bool:
    cuda = known(torch.cuda)
    return cuda is not None and binary_for(wheel.version, cuda, wheel.cuda) is not None


def _installs(wheel: data.BitsandbytesWheel, torch: Torch, platform: Platform) -> bool:
    if platform.machine == "aarch64" and wheel.version < _AARCH64_FROM:
        return False
    if wheel.version >= _NO_MAXWELL_FROM and any(each < 60 for each in platform.capabilities):
        return False
    python_fits = not platform.python or platform.python.removesuffix("t") in wheel.python
    return python_fits and admits(wheel.torch, torch.version)


def _lacks_triton_ops(snapshot: Snapshot, torch: Torch) -> bool:
    triton = snapshot.packages.get("triton")
    newer_triton = triton is not None and triton.version >= _TRITON_WITHOUT_OPS
    return newer_triton or torch.version >= _TORCH_WITH_THAT_TRITON


def _has_runtime(snapshot: Snapshot, major: int) -> bool:
    versions = (known(toolkit.version) for toolkit in snapshot.toolkits)
    return any(version and version.major == major for version in versions)
