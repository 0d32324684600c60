"""Which build of torch and its companions is installed, learned without importing them."""

import mmap
import os
import re
from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from cudafix.core import data
from cudafix.core.loader.elf import read_elf
from cudafix.core.model.fact import Absent, Fact, Unknown, known
from cudafix.core.model.snapshot import Companion, Package, Target, Torch
from cudafix.core.system.reading import names_in, parse_version, read_bytes, read_text

COMPANIONS = ("torchvision", "torchaudio")
_VARIANT = re.compile(r"cu\d+|cpu|xpu|rocm\d+(?:\.\d+)*")
_GPU_PART = re.compile("cuda|hip|xpu")
_ARCH_LIST = re.compile(rb"\0((?:(?:sm|compute)_\d+[af]? ?)+)\0")


def read_torch(target: Target, packages: Mapping[str, Package]) -> Fact[Torch]:
    folder = _package_folder("torch", target, packages)
    if folder is None:
        if "torch" in packages:
            return Unknown("torch is recorded as installed, but torch/version.py is gone")
        return Absent("torch is not installed")
    stated = _constants(folder / "version.py")
    version = parse_version(stated.get("__version__", ""))
    if version is None:
        return Unknown(f"{folder / 'version.py'} states no version")
    cuda = parse_version(stated.get("cuda", ""))
    variant = _variant(version.local or "", cuda, stated.get("hip", ""))
    no_cuda = Absent(f"this is torch's {variant} build")
    code = _compiled_code(folder) if cuda else ""
    return Torch(
        version=Version(version.public),
        variant=variant,
        cuda=Version(f"{cuda.major}.{cuda.minor}") if cuda else no_cuda,
        folder=folder,
        archs=(_archs("sm", code) or Unknown("torch's files list none")) if cuda else no_cuda,
        ptx=_archs("compute", code),
        cxx11_abi=_uses_cxx11_abi(folder),
        local=version.local or "",
    )


def read_companions(target: Target, packages: Mapping[str, Package]) -> tuple[Companion, ...]:
    companions = []
    for name in filter(packages.__contains__, COMPANIONS):
        folder = _package_folder(name, target, packages)
        stated = _constants(folder / "version.py") if folder else {}
        version = parse_version(stated.get("__version__", "")) or packages[name].version
        variant = _VARIANT.match(version.local or "")
        build = variant[0] if variant else _unnamed_build(name, folder)
        companions.append(Companion(name, Version(version.public), build))
    return tuple(companions)


def _unnamed_build(name: str, folder: Path | None) -> Fact[str]:
    """On aarch64, torchvision's CPU and CUDA wheels differ only in what they link to."""
    module = next(folder.glob("_C*.so"), None) if folder and name == "torchvision" else None
    elf = known(read_elf(module)) if module else None
    if elf and "libtorch_cpu.so" in elf.needed and not _GPU_PART.search(" ".join(elf.needed)):
        return "cpu"
    return Unknown(f"{name} does not name its build")


def read_bitsandbytes_binaries(
    target: Target, packages: Mapping[str, Package]
) -> Fact[tuple[Version, ...]]:
    folder = _package_folder("bitsandbytes", target, packages, holding="__init__.py")
    if folder is None:
        return Absent("bitsandbytes is not installed")
    binaries = re.findall(r"libbitsandbytes_cuda(\d{2})(\d)\w*\.so", " ".join(names_in(folder)))
    return tuple(sorted({Version(f"{major}.{minor}") for major, minor in binaries}))


def _package_folder(
    name: str, target: Target, packages: Mapping[str, Package], holding: str = "version.py"
) -> Path | None:
    parents = list(target.import_path or target.site_packages)
    if name in packages and packages[name].editable:
        parents.append(Path(packages[name].source))
    folders = (parent / name for parent in parents)
    return next((folder for folder in folders if os.path.isfile(folder / holding)), None)


def _constants(module: Path) -> dict[str, str]:
    assignments = r"""^(\w+)(?::[^=\n]+)? *= *['"]([^'"\n]*)['"]"""
    return dict(re.findall(assignments, read_text(module), re.MULTILINE))


def _variant(local: str, cuda: Version | None, hip: str) -> str:
    if cuda:
        return data.variant_of_cuda(cuda)
    if named := _VARIANT.match(local):
        return named[0]
    return "rocm" + ".".join(hip.split(".")[:2]) if hip else "cpu"


def _compiled_code(folder: Path) -> str:
    """Text that names torch's targets as torch.cuda.get_arch_list() does: sm_90, compute_90."""
    flags = read_text(folder / "include/ATen/cuda/CUDAConfig.h")
    if targets := re.findall(r"code=((?:sm|compute)_\d+)", flags):
        return " ".join(targets)
    try:  # slim images delete the headers
        with (
            open(folder / "lib/libtorch_python.so", "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            start = content.find(b"\0sm_")
            listed = _ARCH_LIST.search(content, max(start, 0))
            return listed[1].decode() if listed else ""
    except (OSError, ValueError):
        return ""


def _archs(kind: str, code: str) -> tuple[int, ...]:
    return tuple(sorted({int(number) for number in re.findall(rf"{kind}_(\d+)", code)}))


def _uses_cxx11_abi(folder: Path) -> Fact[bool]:
    """Told by how c10::Device::str() is mangled: old-ABI builds hold other __cxx11 names too."""
    library = read_bytes(folder / "lib/libc10.so")
    if b"_ZNK3c106Device3strB5cxx11Ev" in library:
        return True
    if b"_ZNK3c106Device3strEv" in library:
        return False
    return Unknown("torch's libc10.so is missing or damaged")
