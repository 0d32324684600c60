"""Of several distributions that own the same files, which one to keep."""

import re

from cudafix.core.frameworks.fit import builds_on_offer
from cudafix.core.frameworks.registry import framework_of
from cudafix.core.model.snapshot import Package, Snapshot
from cudafix.core.packages.integrity import Overlap, is_whole, overlaps
from cudafix.core.packages.requirements import mentioned_by, requirements_on


def harmful_overlaps(snapshot: Snapshot) -> list[Overlap]:
    found = overlaps(snapshot.packages.values()) if snapshot.probed else ()
    return [overlap for overlap in found if not _is_settled(snapshot, overlap)]


def best_first(snapshot: Snapshot, overlap: Overlap) -> list[Package]:
    """The most able build, then the one that others need, then the one whose files are there."""

    def cost(package: Package) -> tuple[int, bool, bool]:
        is_needed = bool(requirements_on(snapshot, package.name))
        return inability(snapshot, package), not is_needed, not is_whole(package)

    return sorted(overlap.packages, key=cost)


def inability(snapshot: Snapshot, package: Package) -> int:
    """Lower is better: a framework's build that fits, a GPU build, or OpenCV with contrib."""
    framework = framework_of(package.name)
    if framework is None:
        return int(not re.search(r"contrib|gpu|cu\d", package.name))
    if framework.name == "torch":
        return int(package.name not in _own_triton(snapshot))
    offers = builds_on_offer(snapshot, framework, None)
    places = (n for n, each in enumerate(offers) if package.name in (each.package, *each.parts))
    return next(places, len(offers))


def _own_triton(snapshot: Snapshot) -> list[str]:
    return [name for name in snapshot.packages if "torch" in mentioned_by(snapshot, name)]


def _is_settled(snapshot: Snapshot, overlap: Overlap) -> bool:
    """One is laid over another by design, or the best is whole and the rest cannot be removed."""
    if any(
        set(mentioned_by(snapshot, name)) & set(overlap.names) - {name} for name in overlap.names
    ):
        return True
    least = min(inability(snapshot, package) for package in overlap.packages)
    return any(
        inability(snapshot, kept) == least
        and all(requirements_on(snapshot, name) for name in overlap.names if name != kept.name)
        and is_whole(kept)
        for kept in overlap.packages
    )
