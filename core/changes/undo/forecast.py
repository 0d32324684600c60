"""What can be known of an install beforehand, so that saving for undo is both safe and cheap."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from cudafix.core.changes.package_changes import dist_infos, expected_changes
from cudafix.core.changes.wheels import read_wheels, recorded_files
from cudafix.core.model.plan import Argv, Install
from cudafix.core.model.snapshot import Target
from cudafix.core.system import mounts


@dataclass(frozen=True)
class Forecast:
    growth: int = 0  # bytes
    only: frozenset[str] | None = None  # no other large file can change
    overwritten: frozenset[str] = frozenset()  # files of other packages, written in place
    overwrites_unknown_files: bool = False


def forecast_install(step: Install, target: Target, environ: Mapping[str, str]) -> Forecast:
    wheels = list(read_wheels(step.wheel_folder))
    changing = {canonicalize_name(change.name) for change in expected_changes(step, target)}
    removes = bool(changing) and "uninstall" in step.argv
    if not (wheels or removes):
        return forecast_command(step.argv, target, {**environ, **step.variables})
    owned = {
        os.path.normpath(folder.parent / path)
        for name, folder in dist_infos(target).items()
        if name in changing or any(wheel.name == name for wheel in wheels)
        for path, _ in recorded_files(folder)
    }
    sites = [site.resolve() for site in target.site_packages]
    incoming = {f"{site}/{path}" for wheel in wheels for path in wheel.members for site in sites}
    confined = removes or "--no-index" in step.argv or "--no-deps" in step.argv
    # Linking from its cache, uv needs no room.
    copies = not _is_uv(step.argv) or _uv_copies(step.argv, target, environ)
    return Forecast(
        growth=sum(sum(w.members.values()) for w in wheels if copies and w.name in changing),
        only=frozenset(owned | incoming) if confined else None,
        overwritten=frozenset(incoming - owned),
    )


def forecast_command(argv: Argv, target: Target, environ: Mapping[str, str]) -> Forecast:
    """pip and conda replace a file that is in their way. uv 0.9, when it copies, writes into it."""
    return Forecast(overwrites_unknown_files=_is_uv(argv) and _uv_copies(argv, target, environ))


def _is_uv(argv: Argv) -> bool:
    return "uv" in map(os.path.basename, argv[:3])


def _uv_copies(argv: Argv, target: Target, environ: Mapping[str, str]) -> bool:
    if environ.get("UV_LINK_MODE") == "copy" or {"--link-mode=copy", "copy"} & set(argv):
        return True
    cache = environ.get("UV_CACHE_DIR") or environ.get("XDG_CACHE_HOME") or "~/.cache"
    return not mounts.on_one_mount(Path(os.path.expanduser(cache)), target.prefix)
