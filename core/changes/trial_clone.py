"""A copy of an environment at another path, for machines that allow no overlay."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from cudafix.core.model.snapshot import EnvironmentKind, Target
from cudafix.core.system.reading import names_in, read_bytes

# A venv may be made in the project's own folder, and conda's base holds the other environments.
_PARTS = ("bin", "conda-meta", "etc", "include", "lib", "lib64", "libexec", "pyvenv.cfg", "share")
_LARGEST_SCRIPT = 1 << 20


def clone_environment(
    target: Target, prefix: Path, protected: bool, cancelled: Callable[[], bool]
) -> Path:
    """Returns the clone's Python. `protected` says that no command can write the real files."""
    prefix.mkdir(parents=True)
    if target.kind is EnvironmentKind.SYSTEM:
        return _as_venv(target, prefix, _Cloner("", str(prefix), protected, cancelled))
    cloner = _Cloner(str(target.prefix), str(prefix), protected, cancelled)
    parts = _PARTS if target.kind is EnvironmentKind.VENV else names_in(target.prefix)
    for name in set(parts) - {"envs", "pkgs"}:
        if os.path.lexists(target.prefix / name):
            cloner.clone(str(target.prefix / name), str(prefix / name), is_program=name == "bin")
    return prefix / "bin" / target.python.name


def _as_venv(target: Target, prefix: Path, cloner: "_Cloner") -> Path:
    """A system's prefix is far more than Python, so only its packages are taken."""
    version = ".".join(str(target.version).split(".")[:2]) + "t" * target.free_threaded
    site = prefix / f"lib/python{version}/site-packages"
    site.mkdir(parents=True)
    for folder in target.site_packages:
        for name in names_in(folder):
            if not os.path.lexists(site / name):
                cloner.clone(str(folder / name), str(site / name))
    (prefix / "bin").mkdir()
    for name in ("python", "python3", f"python{version}"):
        (prefix / "bin" / name).symlink_to(target.python)
    for name in ("pip", "pip3"):
        (prefix / "bin" / name).write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
        (prefix / "bin" / name).chmod(0o755)
    (prefix / "pyvenv.cfg").write_text(
        f"home = {target.python.parent}\nversion = {target.version}\n"
    )
    return prefix / "bin/python"


class _Cloner:
    def __init__(self, old: str, new: str, protected: bool, cancelled: Callable[[], bool]) -> None:
        self._old, self._new = old, new
        self._protected = protected
        self._cancelled = cancelled

    def clone(self, source: str, copy: str, is_program: bool = False) -> None:
        if os.path.islink(source):
            self._link(source, copy)
        elif os.path.isdir(source):
            self._folder(source, copy, is_program)
        else:
            self._file(source, copy, is_program)

    def _folder(self, source: str, copy: str, is_program: bool) -> None:
        if self._cancelled():
            raise InterruptedError("cancelled")
        os.mkdir(copy)
        if not os.access(source, os.R_OK | os.X_OK):
            return
        with os.scandir(source) as entries:
            for entry in entries:
                if entry.is_symlink():
                    self._link(entry.path, f"{copy}/{entry.name}")
                elif entry.is_dir():
                    self._folder(entry.path, f"{copy}/{entry.name}", is_program)
                elif entry.is_file():
                    self._file(entry.path, f"{copy}/{entry.name}", is_program)

    def _link(self, source: str, copy: str) -> None:
        """One that leads out of the environment, as uv's link mode makes, stands for its end."""
        end, inside = os.path.realpath(source), os.path.realpath(self._old)
        if self._old and end.startswith(f"{inside}/"):
            os.symlink(self._new + end[len(inside) :], copy)
        elif "/site-packages/" in copy and os.path.exists(end) and not source.startswith(end):
            (self._folder if os.path.isdir(end) else self._copy)(end, copy, False)
        else:
            os.symlink(end, copy)

    def _file(self, source: str, copy: str, is_program: bool) -> None:
        name = os.path.basename(source)
        is_list = name in ("history", "pyvenv.cfg") or name.endswith(".pth")  # added to in place
        if is_list or is_program or (not self._protected and os.access(source, os.W_OK)):
            self._copy(source, copy, is_program)
        else:
            os.symlink(source, copy)

    def _copy(self, source: str, copy: str, is_program: bool) -> None:
        """A script names its interpreter, and Python finds its prefix by its own real path."""
        if not os.access(source, os.R_OK):
            return
        is_small = is_program and os.path.getsize(source) < _LARGEST_SCRIPT
        if is_small and b"\0" not in (content := read_bytes(source)):
            Path(copy).write_bytes(content.replace(os.fsencode(self._old), os.fsencode(self._new)))
            shutil.copymode(source, copy)
        else:
            shutil.copy2(source, copy)
        os.chmod(copy, os.stat(copy).st_mode | 0o200)
