"""Whether hard links are possible, and cheap."""

import math
from pathlib import Path

import psutil

from cudafix.core.system.files import nearest_existing


def on_one_mount(one: Path, other: Path) -> bool:
    one, other = nearest_existing(one), nearest_existing(other)
    return one.stat().st_dev == other.stat().st_dev and _mount(one) == _mount(other)


def linkable_since(folder: Path) -> float:
    """The time, in nanoseconds, before which a file is better copied than linked.

    In a container, linking a file of the image copies it into the top layer for good. A file that
    has changed since the container started is there already.
    """
    _, filesystem = _mount(folder)
    if "overlay" not in filesystem:
        return 0
    try:
        return psutil.Process(1).create_time() * 1e9
    except psutil.Error:
        return math.inf


def _mount(path: Path) -> tuple[Path, str]:
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    path = path.resolve()
    return next(((p, mounts[p]) for p in (path, *path.parents) if p in mounts), (Path("/"), ""))
