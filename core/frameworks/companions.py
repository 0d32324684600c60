"""torchvision, torchaudio and Triton: which release and build loads beside a given torch."""

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudafix.core import data
from cudafix.core.frameworks.platform import Platform, is_published, label, other_vendor
from cudafix.core.frameworks.solution import Violation, Wheel
from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import Companion, Snapshot, Torch
from cudafix.core.packages.requirements import admits, requirement_on


def companion_violation(
    snapshot: Snapshot, companion: Companion, torch: Torch, platform: Platform
) -> Violation | None:
    title = _wrong_release(snapshot, companion, torch) or _wrong_build(companion, torch, platform)
    if not title:
        return None
    return Violation("companion-mismatch", title, companion.name, {"package": companion.name})


def matching_wheels(name: str, torch: Torch, platform: Platform) -> Iterator[Wheel]:
    """Best first: the release and build made with this torch, then others that load beside it."""
    release = data.torch_release(torch.version)
    if release and name == "torchvision" and platform.python in release.no_torchvision_for:
        return
    if release and torch.variant:
        paired = release.companion(name)
        ordinary = torch.variant == _default_variant(name, paired, platform)
        published = data.companion_variants(name, paired)
        if torch.variant in published or torch.variant not in release.variants:
            labelled = data.is_labelled(name, paired, platform.machine)
            yield Wheel(name, paired, torch.variant, ordinary, labelled)
    for version in sorted({each.companion(name) for each in data.torch_releases()})[::-1]:
        facts = data.companion_release(name, version, platform.machine)
        default = Companion(name, version, _default_variant(name, version, platform))
        if facts and torch.version in facts.torch and not _wrong_build(default, torch, platform):
            yield Wheel(name, version, _default_variant(name, version, platform))


def _default_variant(name: str, version: Version, platform: Platform) -> str:
    facts = data.companion_release(name, version, platform.machine)
    return platform.default_variant(facts.default_variant) if facts else ""


def _wrong_release(snapshot: Snapshot, companion: Companion, torch: Torch) -> str:
    package = snapshot.packages.get(companion.name)
    # conda, vendors and people who build from source pair releases as they please.
    if not is_published(torch) or (package and package.installer == "conda"):
        return ""
    facts = data.companion_release(companion.name, companion.version)
    paired = data.torch_release(torch.version)
    if paired and companion.version < data.torch_releases()[0].companion(companion.name):
        return f"{companion.name} {companion.version} is too old for torch {torch.version}"
    declared = requirement_on(snapshot, package, "torch") if package else None
    wanted = facts.torch if facts and not (package and package.source) else declared
    if wanted is None or admits(wanted, torch.version):
        return ""
    return f"{companion.name} {companion.version} needs torch{wanted}, but torch is {torch.version}"


def _wrong_build(companion: Companion, torch: Torch, platform: Platform) -> str:
    variant = known(companion.variant) or ""
    own, torchs = data.cuda_of_variant(variant), known(torch.cuda)
    named = f"{companion.name} {companion.version}"
    if own and (torch.variant == "cpu" or other_vendor(torch)):
        return f"{named} is a CUDA {own} build, which cannot load beside {label(torch)}"
    if own and torchs and not _cuda_agrees(companion, own, torchs):
        return f"{named} was built for CUDA {own}, but torch for CUDA {torchs}"
    if variant == "cpu" and torchs and platform.has_gpu and companion.name == "torchvision":
        return f"{named} is a CPU build, so its operators fail on the GPU tensors of {label(torch)}"
    return ""


def _cuda_agrees(companion: Companion, own: Version, torchs: Version) -> bool:
    facts = data.companion_release(companion.name, companion.version)
    return own.major == torchs.major and not (
        facts and facts.same_minor and own.minor != torchs.minor
    )


def triton_wanted(snapshot: Snapshot, torch: Torch) -> SpecifierSet | None:
    """None for ROCm and XPU too: theirs have other names, and PyPI's is for CUDA."""
    if other_vendor(torch):
        return None
    package = snapshot.packages.get("torch")
    if package and (declared := requirement_on(snapshot, package, "triton")):
        return declared
    release = data.torch_release(torch.version) if is_published(torch) else None
    return SpecifierSet(release.triton) if release and release.triton else None


def triton_violation(snapshot: Snapshot) -> Violation | None:
    """No Triton at all is no fault until something compiles with it."""
    torch, triton = snapshot.packages.get("torch"), snapshot.packages.get("triton")
    wanted = requirement_on(snapshot, torch, "triton") if torch else None
    if torch is None or triton is None or wanted is None:
        return None
    if admits(wanted, triton.version) or _same_series(wanted, triton.version.release[:2]):
        return None
    title = f"torch {torch.version} needs triton{wanted}, but triton is {triton.version}"
    return Violation("triton-missing", title, "triton", {"package": "triton"})


def _same_series(wanted: SpecifierSet, series: tuple[int, ...]) -> bool:
    prefix = ".".join(map(str, series)) + "."
    return any(each.version.startswith(prefix) for each in wanted)
