"""The compiled modules of an environment that link to torch or to CUDA."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from cudafix.core import data
from cudafix.core.loader.elf import read_elf
from cudafix.core.model.fact import Absent, known
from cudafix.core.model.snapshot import Extension, Package, Target
from cudafix.core.packages.files import recorded_files
from cudafix.core.system.reading import names_in, read_bytes, read_text

_TORCH_LIBRARIES = ("libtorch", "libc10")
_GPU_WORDS = ("torch", "cuda", "nvidia", "gpu", "cu1", "vllm")
_NOT_SOURCE = frozenset({"__pycache__", "build", "third_party", "tests", "test", "docs"})
_DEEPEST = 3


def find_extensions(target: Target, packages: Mapping[str, Package]) -> tuple[Extension, ...]:
    owners: dict[Path, tuple[Path, str]] = {}
    for package in filter(_may_hold_extensions, packages.values()):
        for base, path in _shared_objects(package):
            owners.setdefault(path, (base, package.name))
    for site in target.site_packages:  # modules copied in by hand have no record
        for name in names_in(site):
            if name.endswith(".so"):
                owners.setdefault(site / name, (site, ""))
    extensions = (_extension(path, base, owner) for path, (base, owner) in owners.items())
    return tuple(filter(None, extensions))


def _may_hold_extensions(package: Package) -> bool:
    """Opening each of an environment's thousand libraries would take longer than all the rest.

    A manylinux wheel may link only to what it bundles or depends on, so one that mentions neither
    torch nor CUDA is passed over, like a pure one. Whatever was built from source is looked at.
    """
    if package.name.startswith("nvidia-"):  # plain libraries, but for those that need torch
        return any("torch" in requirement for requirement in package.requires)
    if package.editable or _mentions_gpus(package.name, *package.requires):
        return package.name != "torch"
    tags = read_bytes(f"{package.metadata_folder}/WHEEL")
    return b"-manylinux" not in tags and b"-none-any" not in tags


def _mentions_gpus(*names: str) -> bool:
    text = " ".join(names).lower()
    return any(word in text for word in _GPU_WORDS)


def _shared_objects(package: Package) -> Iterator[tuple[Path, Path]]:
    """Each with the folder that its module name counts from."""
    metadata = package.metadata_folder
    if package.editable:
        for base in (Path(package.source), Path(package.source, "src")):
            yield from ((base, path) for path in _below_top_level(base, package))
    elif os.path.isfile(metadata / "RECORD"):
        yield from ((metadata.parent, metadata.parent / name) for name in _recorded(metadata))
    else:
        yield from ((metadata.parent, path) for path in _below_top_level(metadata.parent, package))


def _recorded(metadata: Path) -> Iterator[str]:
    for row in recorded_files(metadata, ".so,"):
        if not row.name.startswith(("../", "/")) and ".libs/" not in row.name:
            yield row.name


def _below_top_level(base: Path, package: Package) -> Iterator[Path]:
    stated = read_text(package.metadata_folder / "top_level.txt").split()
    top_level = set(stated or [package.name.replace("-", "_")])
    for name in names_in(base) if package.editable else ():
        if name.endswith(".so"):
            yield base / name
    if package.editable or _mentions_gpus(package.name, *package.requires, *stated):
        for name in sorted(filter(str.isidentifier, top_level)):
            yield from _walk(base / name, _DEEPEST)
    if not package.editable:
        names = (name for name in names_in(base) if name.endswith(".so"))
        yield from (base / name for name in names if name.partition(".")[0] in top_level)


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    for name in names_in(folder):
        if name.endswith(".so"):
            yield folder / name
        elif depth and name.isidentifier() and name not in _NOT_SOURCE:
            yield from _walk(folder / name, depth - 1)


def _extension(path: Path, base: Path, owner: str) -> Extension | None:
    elf = known(read_elf(path))
    if elf is None:
        return None
    links_torch = any(name.startswith(_TORCH_LIBRARIES) for name in elf.needed)
    cuda_major = data.cuda_major_of(elf.needed)
    # bitsandbytes and others ship a plain library for each CUDA, and load one of them.
    if not links_torch and (isinstance(cuda_major, Absent) or path.name.startswith("lib")):
        return None
    parts = (*path.relative_to(base).parts[:-1], path.name.partition(".")[0])
    return Extension(".".join(parts), path, owner, links_torch, cuda_major)
