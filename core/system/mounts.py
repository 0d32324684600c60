"""Whether hard links are possible, and cheap."""

from pathlib import Path

import psutil

from cudafix.core.system.files import nearest_existing


def on_one_mount(one: Path, other: Path) -> bool:
    one, other = nearest_existing(one), nearest_existing(other)
    return one.stat().st_dev == other.stat().st_dev and _mount(one) == _mount(other)


def links_are_cheap(folder: Path) -> bool:
    """In a container, linking a file of the image copies it into the top layer for good."""
    _, filesystem = _mount(folder)
    return "overlay" not in filesystem


def _mount(path: Path) -> tuple[Path, str]:
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    path = path.resolve()
    return next(((p, mounts[p]) for p in (path, *path.parents) if p in mounts), (Path("/"), ""))
