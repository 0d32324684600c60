"""xformers and vllm publish wheels that are compiled against one torch release."""

from typing import Literal

from packaging.specifiers import SpecifierSet

from cudafix.core import data
from cudafix.core.frameworks.dependents import admits, requirement_on
from cudafix.core.frameworks.platform import Platform, is_published, label
from cudafix.core.frameworks.violation import Violation
from cudafix.core.frameworks.wheel import Wheel
from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import Snapshot, Torch

Bound = Literal["xformers", "vllm"]
BOUND: tuple[Bound, ...] = ("vllm", "xformers")


def bound_violation(snapshot: Snapshot, name: Bound, torch: Torch) -> Violation | None:
    wanted = torch_wanted_by(snapshot, name)
    if wanted is None or not is_published(torch) or admits(wanted, torch.version):
        return None
    version = snapshot.packages[name].version
    title = f"{name} {version} was built for torch{wanted}, but this is {label(torch)}"
    return Violation("extension-abi-mismatch", title, name, {"package": name})


def torch_wanted_by(snapshot: Snapshot, name: Bound) -> SpecifierSet | None:
    """Its own metadata comes first: a build from source may be for any torch."""
    package = snapshot.packages.get(name)
    if package is None or package.installer == "conda":
        return None
    declared = requirement_on(snapshot, package, "torch")
    if declared is not None or package.requires:
        return declared
    wheels = data.torch_bound_wheels(name)
    return next((each.torch for each in wheels if each.version == package.version), None)


def matching_wheel(name: Bound, torch: Torch, platform: Platform) -> Wheel | None:
    """The newest wheel on the ordinary index that was compiled against this torch."""
    if platform.machine != "x86_64" or platform.system != "Linux":
        return None
    fitting = [each for each in data.torch_bound_wheels(name) if _fits(each, torch)]
    # A release with its own kernels beats one that leaves them to yet another package.
    best = max(fitting, key=lambda each: (bool(each.built_for), each.version), default=None)
    return Wheel(name, best.version) if best else None


def _fits(wheel: data.TorchBoundWheel, torch: Torch) -> bool:
    cuda, release = known(torch.cuda), data.torch_release(torch.version)
    if cuda is None or release is None or torch.version not in wheel.torch:
        return False
    if wheel.built_for and wheel.built_for.release != torch.version.release:
        return False
    variant = wheel.built_for.local if wheel.built_for else release.default_variant()
    built_with = data.cuda_of_variant(variant or "")
    return built_with is not None and built_with.major == cuda.major
