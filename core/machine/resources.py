"""The processors, memory and disk space that this process may really use."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from cudafix.core.model.fact import Absent, Fact, Unknown
from cudafix.core.model.snapshot import Space
from cudafix.core.system.reading import read_text

# The limit, the use, and the part of the use that the kernel can reclaim: cgroup v2, then v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def cpus(root: Path) -> int:
    count = len(os.sched_getaffinity(0))
    for group in _cgroups(root, "cpu"):
        quota = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(quota) == 2 and all(quota):
            count = min(count, math.ceil(quota[0] / quota[1]))
    return count


def memory(root: Path) -> tuple[Fact[int], Fact[int]]:
    """What is available now, and the tightest limit that a container or a job sets."""
    info = read_text(root / "proc/meminfo")
    total, available = (_entry(info, name) * 1024 for name in ("MemTotal:", "MemAvailable:"))
    if not total:
        unknown = Unknown("/proc/meminfo cannot be read")
        return unknown, unknown
    tightest = total
    for group in _cgroups(root, "memory"):
        for limit_file, use_file, reclaimable in _MEMORY_FILES:
            for limit in _numbers(group / limit_file):
                used = sum(_numbers(group / use_file))
                used -= _entry(read_text(group / "memory.stat"), reclaimable)
                available = min(available, max(limit - max(used, 0), 0))
                tightest = min(tightest, limit)
    return available, tightest if tightest < total else Absent("no limit")


def space(folder: Path) -> Fact[Space]:
    """Of the filesystem that holds `folder`, or would once it is made."""
    nearest = next((path for path in (folder, *folder.parents) if os.path.exists(path)), folder)
    try:
        usage = os.statvfs(nearest)
        free, total = usage.f_bavail * usage.f_frsize, usage.f_blocks * usage.f_frsize
        return Space(folder, free, total, nearest.stat().st_dev)
    except OSError as error:
        return Unknown(f"{folder}: {error.strerror}")


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's group and those above it, since any of them may hold the limit."""
    for controllers, group in re.findall(
        r"^\d+:([^:]*):/(.*)$", read_text(root / "proc/self/cgroup"), re.MULTILINE
    ):
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            yield from (mount / path for path in (Path(group), *Path(group).parents))


def _numbers(path: Path) -> list[int]:
    """No limit is written as `max` or -1."""
    return [int(word) for word in read_text(path).split() if word.isdecimal()]


def _entry(table: str, name: str) -> int:
    found = re.search(rf"^{name}\s+(\d+)", table, re.MULTILINE)
    return int(found[1]) if found else 0
