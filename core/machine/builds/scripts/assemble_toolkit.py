"""Lay out a CUDA toolkit in HOME from a compiler's folder and the folders of NVIDIA's wheels.

Usage: assemble_toolkit.py HOME NEEDED_LIBRARY,... COMPILER_FOLDER [WHEEL_FOLDER ...]

Files are hard links or copies, so HOME outlives the folders that it came from. A second run adds
what is new.
"""

from __future__ import annotations

import os
import platform
import shutil
import sys
from pathlib import Path

TOOLS = "nvcc.profile ptxas cudafe++ fatbinary nvlink bin2c __nvcc_device_query cuobjdump".split()


def place(source: Path, target: Path, may_copy: bool = True) -> None:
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


def place_tree(source: Path, target: Path) -> None:
    for parent, _, names in os.walk(source):
        for name in names:
            place(Path(parent, name), target / Path(parent, name).relative_to(source))


def link(path: Path, points_to: str) -> None:
    if not os.path.lexists(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(points_to)


def place_libraries(source: Path, target: Path, needed: list[str]) -> None:
    """Gigabytes are taken for free where they can be linked, and otherwise only when needed."""
    for library in sorted(source.glob("lib*.*")):
        stem = library.name.partition(".")[0]
        real = library.resolve()
        place(real, target / real.name, may_copy=stem in needed)
        if (target / real.name).exists():
            link(target / library.name, real.name)
            if ".so" in real.name:
                link(target / f"{stem}.so", real.name)


def assemble(home: Path, needed: list[str], compiler: Path, wheels: list[Path]) -> None:
    if not (compiler / "bin/nvcc").is_file():
        sys.exit(f"{compiler} holds no bin/nvcc")
    for folder in (compiler, *wheels):
        folder = next(folder.glob("targets/*-linux"), folder)
        place_tree(folder / "include", home / "include")
        for name in ("lib64", "lib"):
            place_libraries(folder / name, home / "lib", needed)
            place(folder / name / "stubs/libcuda.so", home / "lib/stubs/libcuda.so")
    link(home / "lib64", "lib")
    # Each distribution of nvcc looks for its parts by one of these ways.
    target = "sbsa" if platform.machine() == "aarch64" else platform.machine()
    for name in ("bin", "include", "lib", "lib64", "nvvm"):
        link(home / f"targets/{target}-linux" / name, f"../../{name}")
    place_tree(compiler / "nvvm", home / "nvvm")
    place_tree(compiler / "bin/crt", home / "bin/crt")
    # nvcc comes last: until it is there, nobody takes HOME for a toolkit.
    for name in (*TOOLS, "nvcc"):
        place(compiler / "bin" / name, home / "bin" / name)


if __name__ == "__main__":
    folders = [Path(argument) for argument in sys.argv[3:]]
    assemble(Path(sys.argv[1]), sys.argv[2].split(","), folders[0], folders[1:])
