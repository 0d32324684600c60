"""Published wheels of packages that are tied to a torch or a CUDA version."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudafix.core.data.files import table


@dataclass(frozen=True)
class BitsandbytesWheel:
    version: Version
    cuda: tuple[Version, ...]  # one binary for each
    torch: SpecifierSet
    python: SpecifierSet


@dataclass(frozen=True)
class TorchBoundWheel:
    version: Version
    torch: SpecifierSet
    built_for: Version | None  # as 2.5.1+cu121; None where unknown or nothing is compiled


@cache
def bitsandbytes_wheels() -> tuple[BitsandbytesWheel, ...]:
    """Oldest first."""
    return tuple(
        BitsandbytesWheel(
            Version(row["version"]),
            tuple(Version(f"{digits // 10}.{digits % 10}") for digits in row["cuda"]),
            SpecifierSet(row.get("torch", "")),
            SpecifierSet(row.get("python", "")),
        )
        for row in table("releases")["bitsandbytes"]
    )


@cache
def torch_bound_wheels(name: Literal["xformers", "vllm"]) -> tuple[TorchBoundWheel, ...]:
    """Oldest first."""
    return tuple(
        TorchBoundWheel(
            Version(row["version"]),
            SpecifierSet(row["torch"]),
            Version(row["built_for"]) if "built_for" in row else None,
        )
        for row in table("releases")[name]
    )
