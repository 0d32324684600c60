"""A whole CUDA toolkit, laid out from a compiler's folder and the folders of NVIDIA's wheels."""

import os
import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

from cudafix.core.model.errors import StepFailed

_TOOLS = "nvcc.profile ptxas cudafe++ fatbinary nvlink bin2c __nvcc_device_query cuobjdump".split()
_ALWAYS_LINKED = ("libcudart", "libcudart_static", "libcudadevrt", "libculibos")


def assemble_toolkit(home: Path, compiler: Path, wheels: Sequence[Path], linked: list[str]) -> None:
    """Lay out a CUDA toolkit in HOME from the folders of a COMPILER and of NVIDIA's wheels.

    Files are hard links or copies, so HOME outlives those folders. A second run adds what is new.
    """
    if not (compiler / "bin/nvcc").is_file():
        raise StepFailed(f"{compiler} holds no bin/nvcc")
    for folder in (compiler, *wheels):
        folder = next(folder.glob("targets/*-linux"), folder)
        _place_tree(folder / "include", home / "include")
        for name in ("lib64", "lib"):
            _place_libraries(folder / name, home / "lib", [*_ALWAYS_LINKED, *linked])
            _place(folder / name / "stubs/libcuda.so", home / "lib/stubs/libcuda.so")
    _link(home / "lib64", "lib")
    # Each distribution of nvcc looks for its parts by one of these ways.
    target = "sbsa" if platform.machine() == "aarch64" else platform.machine()
    for name in ("bin", "include", "lib", "lib64", "nvvm"):
        _link(home / f"targets/{target}-linux" / name, f"../../{name}")
    _place_tree(compiler / "nvvm", home / "nvvm")
    _place_tree(compiler / "bin/crt", home / "bin/crt")
    # nvcc comes last: until it is there, nobody takes HOME for a toolkit.
    for name in (*_TOOLS, "nvcc"):
        _place(compiler / "bin" / name, home / "bin" / name)


def _place(source: Path, target: Path, may_copy: bool = True) -> None:
    if target.exists() or not source.is_file():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:
        if may_copy:
            partial = target.with_name(f".{target.name}.partial")
            shutil.copy2(source, partial)
            partial.replace(target)


def _place_tree(source: Path, target: Path) -> None:
    for parent, _, names in os.walk(source):
        for name in names:
            _place(Path(parent, name), target / Path(parent, name).relative_to(source))


def _link(path: Path, points_to: str) -> None:
    if not os.path.lexists(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(points_to)


def _place_libraries(source: Path, target: Path, needed: list[str]) -> None:
    """Gigabytes are taken for free where they can be linked, and otherwise only when needed."""
    for library in sorted(source.glob("lib*.*")):
        stem = library.name.partition(".")[0]
        real = library.resolve()
        _place(real, target / real.name, may_copy=stem in needed)
        if (target / real.name).exists():
            _link(target / library.name, real.name)
            if ".so" in real.name:
                _link(target / f"{stem}.so", real.name)
