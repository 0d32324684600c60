"""Read-only look-ups about a build, made when a planner asks."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from cudafix.core.model.snapshot import Snapshot
from cudafix.core.system.reading import read_text

if TYPE_CHECKING:
    from cudafix.core.machine.builds.jit import JitBuild
    from cudafix.core.machine.builds.project import Project


@dataclass(frozen=True)
class BuildSurvey:
    """Finds nothing when the snapshot is of another machine."""

    snapshot: Snapshot
    cwd: Path

    def local_path(self, location: str) -> Path | None:
        """The existing file or folder that a path or a file: URL names."""
        if location.startswith("file:"):
            location = unquote(urlsplit(location).path)
        path = os.path.abspath(self.cwd / os.path.expanduser(location))
        return Path(path) if location and self.snapshot.probed and os.path.exists(path) else None

    def project(self, location: str) -> "Project | None":
        from cudafix.core.machine.builds.project import read_project

        folder = self.local_path(location)
        return read_project(folder) if folder else None

    def text(self, location: str | Path) -> str:
        path = self.local_path(str(location))
        return read_text(path) if path else ""

    def jit_builds(self) -> "tuple[JitBuild, ...]":
        from cudafix.core.machine.builds.jit import jit_builds

        return jit_builds(self.snapshot.variables, self.cwd) if self.snapshot.probed else ()

    def local_sdist(self, name: str, version: str) -> str:
        """The file on this machine from which pip built the installed package, if any."""
        from cudafix.core.machine.builds.pip_cache import cached_origin

        url = cached_origin(self.snapshot.variables, name, version)
        return str(self.local_path(url) or "") if url.startswith("file:") else ""

    def is_flat(self, root: Path) -> bool:
        """Whether a toolkit's headers lie where torch looks. conda keeps them below targets/."""
        return os.path.exists(root / "include/cuda_runtime.h") or not any(root.glob("targets/*"))

    def can_link(self, root: Path, library: str) -> bool:
        folders = ("lib64", "lib", "lib/*-linux-gnu")
        return any(any(root.glob(f"{folder}/{library}.so")) for folder in folders)
