"""Wheels that are compiled against one torch release: vllm, xformers, torchcodec, sgl-kernel."""

from packaging.specifiers import SpecifierSet

from cudafix.core import data
from cudafix.core.frameworks.platform import Platform, is_published, label, other_vendor
from cudafix.core.frameworks.solution import Violation, Wheel
from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import Snapshot, Torch
from cudafix.core.packages.requirements import admits, requirement_on

# Each with the module that loads its compiled part.
BOUND = {
    "vllm": "vllm",
    "xformers": "xformers.ops",
    "torchcodec": "torchcodec",
    "sgl-kernel": "sgl_kernel",
}
_SILENT_ABOUT_TORCH = ("torchcodec", "sgl-kernel")


def bound_violation(snapshot: Snapshot, name: str, torch: Torch) -> Violation | None:
    package, wanted = snapshot.packages.get(name), torch_wanted_by(snapshot, name)
    if package is None or not is_published(torch):
        return None
    if wanted is not None and not admits(wanted, torch.version):
        fault = f"was built for torch{wanted}, but this is {label(torch)}"
    elif placeholder := _empty_kernels(snapshot, name):
        fault = f"takes its kernels from {placeholder}, of which PyPI has only an empty placeholder"
    else:
        return None
    title = f"{name} {package.version} {fault}"
    return Violation("extension-abi-mismatch", title, name, {"package": name})


def vllm_for_another_cuda(snapshot: Snapshot, torch: Torch) -> Violation | None:
    """For a torch that would replace the installed one. Its kernels use torch's CUDA runtime."""
    own = next((known(each.cuda) for each in snapshot.frameworks if each.name == "vllm"), None)
    cuda = known(torch.cuda)
    if own is None or cuda is None or own == cuda.major or cuda == snapshot.torch_cuda:
        return None
    title = f"vllm is built for CUDA {own}, and would not load beside {label(torch)}"
    return Violation("extension-abi-mismatch", title, "vllm", {"package": "vllm"})


def torch_wanted_by(snapshot: Snapshot, name: str) -> SpecifierSet | None:
    """Its own metadata comes first: a build from source may be for any torch."""
    package = snapshot.packages.get(name)
    if package is None or package.installer == "conda":
        return None
    if declared := requirement_on(snapshot, package, "torch"):
        return declared
    wheels = data.torch_bound_wheels(name)
    if name in _SILENT_ABOUT_TORCH and not (package.source or package.version.is_prerelease):
        wheel = next((each for each in wheels if each.version >= package.version), None)
    else:
        listed = (each for each in wheels if each.version == package.version)
        wheel = None if package.requires else next(listed, None)
    return wheel.torch if wheel else None


def matching_wheel(
    name: str, torch: Torch, platform: Platform, *, same_cuda: bool = False
) -> Wheel | None:
    """The newest wheel on PyPI that loads beside this torch, and for its CUDA if there is one."""
    if platform.machine != "x86_64" or platform.system != "Linux" or other_vendor(torch):
        return None
    fitting = [each for each in data.torch_bound_wheels(name) if _fits(each, torch)]
    own = [each for each in fitting if not _other_cuda(each, torch)]
    # A wheel for a range of torch keeps to the stable ABI, and can bring its own CUDA runtime.
    stable = [each for each in fitting if not same_cuda and _is_open_ended(each)]
    best = max(own or stable, key=lambda each: each.version, default=None)
    return Wheel(name, best.version) if best else None


def foreign_cuda(wheel: Wheel, torch: Torch) -> int | None:
    """The CUDA major whose runtime the wheel needs, where torch does not bring it."""
    rows = (each for each in data.torch_bound_wheels(wheel.name) if each.version == wheel.version)
    return next((_other_cuda(each, torch) for each in rows), None)


def _fits(wheel: data.TorchBoundWheel, torch: Torch) -> bool:
    if wheel.kernels_in or torch.version not in wheel.torch:
        return False
    if wheel.built_for and wheel.built_for.local == "cpu":
        return True
    is_its_torch = not wheel.built_for or wheel.built_for.release == torch.version.release
    return known(torch.cuda) is not None and (is_its_torch or _is_open_ended(wheel))


def _is_open_ended(wheel: data.TorchBoundWheel) -> bool:
    return all(each.operator == ">=" for each in wheel.torch)


def _other_cuda(wheel: data.TorchBoundWheel, torch: Torch) -> int | None:
    release = data.torch_release(torch.version)
    default = release.default_variant() if release else ""
    own = data.cuda_of_variant((wheel.built_for.local or "") if wheel.built_for else default)
    torchs = known(torch.cuda)
    return own.major if own and torchs and own.major != torchs.major else None


def _empty_kernels(snapshot: Snapshot, name: str) -> str:
    version = snapshot.packages[name].version
    others = (each.kernels_in for each in data.torch_bound_wheels(name) if each.version <= version)
    installed = (snapshot.packages.get(other) for other in others)
    return next((each.name for each in installed if each and not any(each.version.release)), "")
