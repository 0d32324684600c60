"""Releases of torch, their builds, and the torchvision and torchaudio that go with them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudafix.core.data.files import table


@dataclass(frozen=True)
class TorchRelease:
    version: Version
    pythons: tuple[str, ...]  # as 3.13, and 3.13t for free-threaded
    no_torchvision_for: tuple[str, ...]
    variants: tuple[str, ...]  # CUDA builds on PyTorch's own index
    defaults: Mapping[str, str]
    glibc_min: Version
    cxx11_abi: bool
    cxx_default: int
    cxx_min: int
    gcc_min: int | None
    numpy2: bool
    torchvision: Version
    torchaudio: Version
    triton: str  # a specifier
    cuda_toolkit: str  # the cuda-toolkit release that the default build pins

    def default_variant(self, machine: str = "x86_64") -> str:
        """The build on the ordinary index; empty for a processor that has none."""
        return self.defaults.get(machine, "")

    def companion(self, name: str) -> Version:
        return self.torchvision if name == "torchvision" else self.torchaudio


@dataclass(frozen=True)
class TorchBuild:
    release: TorchRelease
    variant: str
    archs: tuple[int, ...]
    ptx: tuple[int, ...]
    cxx11_abi: bool
    glibc_min: Version


@dataclass(frozen=True)
class CompanionRelease:
    torch: SpecifierSet  # the releases that it loads beside
    default_variant: str
    same_minor: bool  # import demands torch's CUDA minor as well as its major


@cache
def torch_releases() -> tuple[TorchRelease, ...]:
    """Oldest first. A release counts once its series has been described."""
    described = {row["series"]: row for row in table("torch")["series"]}
    return tuple(
        _release(row, described[series])
        for row in table("releases")["torch"]
        if (series := _series(Version(row["version"]))) in described
    )


@cache
def torch_release(version: Version) -> TorchRelease | None:
    """None for a nightly or a vendor's build too: those promise nothing that a release does."""
    public = Version(version.public)
    return next((each for each in torch_releases() if each.version == public), None)


def torch_build(version: Version, variant: str, machine: str = "x86_64") -> TorchBuild | None:
    release = torch_release(version)
    if release is None:
        return None
    if variant == "cpu":
        return TorchBuild(release, variant, (), (), release.cxx11_abi, release.glibc_min)
    for row in table("torch")["builds"]:
        if row["variant"] == variant and _series(version) in row["series"] and machine in row:
            return TorchBuild(
                release,
                variant,
                tuple(row[machine]),
                tuple(row.get("ptx", ())),
                row.get("cxx11_abi", release.cxx11_abi),
                Version(row["glibc_min"]) if "glibc_min" in row else release.glibc_min,
            )
    return None


@cache
def companion_release(
    name: str, version: Version, machine: str = "x86_64"
) -> CompanionRelease | None:
    for row in table("torch")["open_ended"]:
        if row["name"] == name and Version(row["version"]) == version:
            same_minor = row.get("same_minor", False)
            return CompanionRelease(SpecifierSet(row["torch"]), row["default"], same_minor)
    paired = next((each for each in torch_releases() if each.companion(name) == version), None)
    if paired is None:
        return None
    torch = SpecifierSet(f"=={paired.version}")
    return CompanionRelease(torch, paired.default_variant(machine), name == "torchaudio")


@cache
def cuda_of_variant(variant: str) -> Version | None:
    match = re.fullmatch(r"cu(\d{1,2})(\d)", variant)
    return Version(f"{match[1]}.{match[2]}") if match else None


def variant_of_cuda(cuda: Version) -> str:
    return f"cu{cuda.major}{cuda.minor}"


def _series(version: Version) -> str:
    return f"{version.major}.{version.minor}"


def _release(row: dict[str, Any], series: dict[str, Any]) -> TorchRelease:
    return TorchRelease(
        version=Version(row["version"]),
        pythons=tuple(row["pythons"]),
        no_torchvision_for=tuple(row.get("no_torchvision_for", ())),
        variants=tuple(series["variants"]),
        defaults={machine: series[f"default_{machine}"] for machine in ("x86_64", "aarch64")},
        glibc_min=Version(series["glibc_min"]),
        cxx11_abi=series["cxx11_abi"],
        cxx_default=series["cxx_default"],
        cxx_min=series["cxx_min"],
        gcc_min=series.get("gcc_min"),
        numpy2=series["numpy2"],
        torchvision=Version(row["torchvision"]),
        torchaudio=Version(row["torchaudio"]),
        triton=row.get("triton", ""),
        cuda_toolkit=row.get("cuda_toolkit", ""),
    )
