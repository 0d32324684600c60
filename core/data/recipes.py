"""How the well-known packages with CUDA sources are published and built."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudafix.core.data.files import read_table
from cudafix.core.model.demands import GIGABYTE, Demands


@dataclass(frozen=True)
class Prebuilt:
    """The wheels on one release's page."""

    version: Version
    torch: SpecifierSet
    cuda_majors: tuple[int, ...]


@dataclass(frozen=True)
class Recipe:
    name: str
    repository: str  # OWNER/NAME on the code host
    import_name: str
    modules: tuple[str, ...]  # compiled ones, the main one first
    demands: Demands
    variables: Mapping[str, str]  # without which the compiled part is left out
    install_compiles: bool  # false where a plain install takes a wheel or compiles later
    has_pyproject: bool
    newest: Version | None  # None for a package that is not on the index
    prebuilt: tuple[Prebuilt, ...]
    whole_from: Version | None  # older sdists lack the CUDA sources
    whole_choice: Version | None  # the release to take in their place
    cuda13_from: Version | None  # older sources do not compile with CUDA 13
    blackwell_from: Version | None  # older prebuilt wheels have no kernels above 9.0
    torch_floor: tuple[Version, Version] | None  # from this release on, at least this torch

    def sdist_is_whole(self, version: Version) -> bool:
        return self.whole_from is None or version >= self.whole_from

    def accepts_torch(self, version: Version, torch: Version) -> bool:
        return not self.torch_floor or version < self.torch_floor[0] or torch >= self.torch_floor[1]


@dataclass(frozen=True)
class BitsandbytesBuild:
    first: Version
    uses_cmake: bool
    cuda: SpecifierSet
    links: frozenset[str]


@cache
def recipes() -> tuple[Recipe, ...]:
    return tuple(_recipe(row) for row in _table()["package"])


def recipe_named(name: str) -> Recipe | None:
    return next((recipe for recipe in recipes() if recipe.name == name), None)


def recipe_of_module(module: str) -> Recipe | None:
    """By a compiled module, or by any module below the package's own."""
    top = module.partition(".")[0]
    return next((r for r in recipes() if top == r.import_name or top in r.modules), None)


def recipe_of_url(url: str) -> Recipe | None:
    path = url.lower().partition("#")[0].replace(".git", "").replace("@", "/") + "/"
    return next((each for each in recipes() if f"{each.repository.lower()}/" in path), None)


def torch_components() -> frozenset[str]:
    return frozenset(_table()["torch_components"])


def build_requirement(module: str) -> str:
    """What supplies a module that builds import; empty for one that is not a known build tool."""
    requirement: str = _table()["build_modules"].get(module, "")
    return requirement


def bitsandbytes_repository() -> str:
    repository: str = _table()["bitsandbytes"]["repository"]
    return repository


def bitsandbytes_builds() -> tuple[BitsandbytesBuild, ...]:
    """Oldest first. Each holds until the next one's first release."""
    return tuple(
        BitsandbytesBuild(
            Version(row["first"]),
            row["system"] == "cmake",
            SpecifierSet(row["cuda"]),
            frozenset(row["links"]),
        )
        for row in _table()["bitsandbytes"]["builds"]
    )


@cache
def _table() -> dict[str, Any]:
    return read_table("cudafix.core.data", "recipes.toml")


def _version(row: Mapping[str, Any], key: str) -> Version | None:
    return Version(row[key]) if key in row else None


def _recipe(row: Mapping[str, Any]) -> Recipe:
    floor = row.get("torch_floor")
    return Recipe(
        name=row["name"],
        repository=row["repository"],
        import_name=row["import_name"],
        modules=tuple(row.get("modules", ())),
        demands=_demands(row),
        variables=row.get("variables", {}),
        install_compiles=row.get("install_compiles", True),
        has_pyproject=row.get("has_pyproject", True),
        newest=_version(row, "newest"),
        prebuilt=tuple(
            Prebuilt(Version(page["version"]), SpecifierSet(page["torch"]), tuple(page["cuda"]))
            for page in row.get("prebuilt", ())
        ),
        whole_from=_version(row, "whole_from"),
        whole_choice=_version(row, "whole_choice") or _version(row, "whole_from"),
        cuda13_from=_version(row, "cuda13_from"),
        blackwell_from=_version(row, "blackwell_from"),
        torch_floor=(Version(floor["from"]), Version(floor["torch"])) if floor else None,
    )


def _demands(row: Mapping[str, Any]) -> Demands:
    prefix = row.get("switch_prefix")
    return Demands(
        torch=True,
        cuda=True,
        long=True,
        components=torch_components(),
        cuda_min=_version(row, "cuda_min"),
        same_minor=row.get("same_minor", False),
        capability_min=row.get("capability_min", 0),
        fixed_archs=row.get("fixed_archs", False),
        standard=row.get("standard", 0),
        requires=frozenset(row["requires"]),
        memory_per_job=row.get("gigabytes_per_job", 4) * GIGABYTE,
        files=row.get("files", 0),
        limits_jobs=row.get("limits_jobs", False),
        force_switches=frozenset([f"{prefix}_FORCE_BUILD"] if prefix else []),
        skip_switches=frozenset([f"{prefix}_SKIP_CUDA_BUILD"] if prefix else []),
    )
