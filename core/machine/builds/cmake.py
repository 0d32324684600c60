"""What a command demands that has CMake configure a project."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from cudafix.core.model.demands import Demands

_RUNS_CMAKE = re.compile(r"(?:^|[\s/;&])cmake (?!--(?:build|install|version)|-[EP] )([^;&|]*)")
_SOURCE_FOLDER = re.compile(r"(?:^| )(?:-S ?([^\s]+)|(\.\.)(?= |$))")
# Only at the margin: an indented one is usually under a condition.
_ENABLES_CUDA = re.compile(r"^(?i:project\s*\(\s*\S+\s|enable_language\s*\()[^)#\"]*\bCUDA\b", re.M)


def cmake_demands(command: Sequence[str], read: Callable[[Path], str]) -> Demands:
    """`read` gives the text of a file, by its path from the command's folder."""
    run = _RUNS_CMAKE.search(" ".join(command))
    if run is None:
        return Demands()
    named = _SOURCE_FOLDER.search(run[1])
    folder = (named[1] or named[2]) if named else "."
    script = read(Path(folder, "CMakeLists.txt"))
    # torch's own CMake files choose the architectures and flags, in ways that are not modelled.
    if not _ENABLES_CUDA.search(script) or "torch" in script.lower():
        return Demands()
    return Demands(cuda=True, programs=frozenset({"cmake"}))
