"""A copy of the user's project to build in, since a build leaves files beside its sources."""

import os
import shutil
from pathlib import Path

_LARGEST_SOURCE = 50 << 20
_BUILT = (".so", ".o", ".egg-info", "__pycache__", "CMakeCache.txt", "CMakeFiles")


def _is_left_out(path: Path, project: Path, copy: Path) -> bool:
    if path.is_symlink():
        return False
    if path.name.endswith(_BUILT) or path in (project / "build", project / "dist", copy):
        return True
    if path.is_dir():
        return any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta"))
    in_history = ".git" in path.parts
    return not path.is_file() or (path.stat().st_size > _LARGEST_SOURCE and not in_history)


def copy_source(project: Path, copy: Path) -> None:
    """Copy PROJECT, leaving out old builds, environments and large data files."""

    def left_out(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if _is_left_out(Path(parent, name), project, copy)]

    shutil.copytree(project, copy, symlinks=True, ignore=left_out)
    for parent, folders, files in os.walk(copy):
        # The copy of a read-only project must still take build products.
        os.chmod(parent, 0o700)
        for path in (Path(parent, name) for name in folders + files):
            if path.is_symlink() and not path.exists():
                path.unlink()
                path.symlink_to(os.path.realpath(project / path.relative_to(copy)))
