"""What a command demands that compiles with no installer: with CMake, or at first use."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.version import Version

from cudafix.core.model.demands import Demands

_RUNS_CMAKE = re.compile(r"(?:^|[\s/;&])cmake (?!--(?:build|install|version)|-[EP] )([^;&|]*)")
_SOURCE_FOLDER = re.compile(r"(?:^| )(?:-S ?([^\s]+)|(\.\.)(?= |$))")
# Only at the margin: an indented one is usually under a condition.
_ENABLES_CUDA = re.compile(r"^(?i:project\s*\(\s*\S+\s|enable_language\s*\()[^)#\"]*\bCUDA\b", re.M)
_CMAKE_MINIMUM = re.compile(r"cmake_minimum_required\s*\(\s*VERSION\s+(\d+(?:\.\d+)+)", re.I)
_LOADS = re.compile(r"\bload(_inline)?\(")
_HAS_KERNELS = re.compile(r"""\.cu\\?["']|cuda_sources\s*=|with_cuda\s*=\s*True""")


def direct_demands(command: Sequence[str], read: Callable[[Path], str]) -> Demands:
    """`read` gives the text of a file, by its path from the command's folder."""
    scripts = [read(Path(word)) for word in command if word.endswith(".py")]
    return _at_first_use("\n".join((*command, *scripts))) | _with_cmake(command, read)


def _at_first_use(program: str) -> Demands:
    """From the text of the program itself: what it imports is not followed."""
    if "cpp_extension" not in program or not _LOADS.search(program):
        return Demands()
    cuda = bool(_HAS_KERNELS.search(program)) and "cuda.is_available(" not in program
    return Demands(torch=True, cuda=cuda, programs=frozenset({"ninja"}))


def _with_cmake(command: Sequence[str], read: Callable[[Path], str]) -> Demands:
    run = _RUNS_CMAKE.search(" ".join(command))
    if run is None:
        return Demands()
    named = _SOURCE_FOLDER.search(run[1])
    folder = (named[1] or named[2]) if named else "."
    script = read(Path(folder, "CMakeLists.txt"))
    # torch's own CMake files choose the architectures and flags, in ways that are not modelled.
    if not _ENABLES_CUDA.search(script) or "torch" in script.lower():
        return Demands()
    oldest = Version(stated[1]) if (stated := _CMAKE_MINIMUM.search(script)) else None
    return Demands(cuda=True, programs=frozenset({"cmake"}), cmake_min=oldest)
