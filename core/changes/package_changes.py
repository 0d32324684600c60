"""Which packages an install step will change, and which it did."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cudafix.core.changes.undo.entry import Difference
from cudafix.core.changes.wheels import Wheel, read_wheels
from cudafix.core.model.plan import Effects, Install, PackageChange
from cudafix.core.model.snapshot import Target
from cudafix.core.packages.requirements import applies

_DIST_INFO = re.compile(r"(?P<name>[^-/~][^-/]*)-(?P<version>[^/]+)\.dist-info")
_INSTALL_RECORDS = (
    re.compile(rf".*/(?:site|dist)-packages/{_DIST_INFO.pattern}/METADATA"),
    re.compile(r".*/conda-meta/(?P<name>[^/]+)-(?P<version>[^-/]+)-[^-/]+\.json"),
)


def expected_changes(step: Install, target: Target) -> tuple[PackageChange, ...]:
    """The plan's own list, completed from the wheels that have been downloaded since."""
    installed = {name: _version(folder) for name, folder in dist_infos(target).items()}
    planned = {str(canonicalize_name(change.name)): change for change in step.changes}
    for wheel in _wheels_to_install(step.effects, target, installed):
        before = installed.get(wheel.name, "")
        planned[wheel.name] = PackageChange(
            wheel.name, before, str(wheel.version), wheel.download_bytes
        )
    return tuple(planned.values())


def dist_infos(target: Target) -> dict[str, Path]:
    return {
        canonicalize_name(found["name"]): folder
        for site in reversed(target.site_packages)
        for folder in site.resolve().glob("*.dist-info")
        if (found := _DIST_INFO.fullmatch(folder.name))
    }


def actual_changes(differences: Iterable[Difference]) -> tuple[PackageChange, ...]:
    before: dict[str, str] = {}
    after: dict[str, str] = {}
    for difference in differences:
        for found in filter(
            None, (record.fullmatch(difference.path) for record in _INSTALL_RECORDS)
        ):
            for versions, entry in ((before, difference.before), (after, difference.after)):
                if entry:
                    versions[canonicalize_name(found["name"])] = found["version"]
    names = sorted(before.keys() | after.keys())
    return tuple(PackageChange(name, before.get(name, ""), after.get(name, "")) for name in names)


def _wheels_to_install(
    effects: Effects, target: Target, installed: Mapping[str, str]
) -> list[Wheel]:
    """The folder may hold more than is installed: a dependency that is already met stays."""
    wheels = sorted(read_wheels(effects.wheel_folder), key=lambda each: each.version, reverse=True)
    waiting = _parsed(effects.requirements)
    chosen: dict[str, Wheel] = {}
    followed = set()
    while waiting:
        wanted = waiting.pop(0)
        name = canonicalize_name(wanted.name)
        met = name in installed and not effects.reinstalls and _allows(wanted, installed[name])
        fitting = (w for w in wheels if w.name == name and _allows(wanted, str(w.version)))
        if wanted in followed or not (wheel := next(fitting, None)):
            continue
        followed.add(wanted)
        if not met:
            chosen.setdefault(name, wheel)
        if effects.resolves and (not met or installed[name] == str(wheel.version)):
            waiting += [r for r in wheel.requires if applies(r.marker, target, wanted.extras)]
    return list(chosen.values())


def _parsed(requirements: Iterable[str]) -> list[Requirement]:
    found = []
    for text in requirements:
        with contextlib.suppress(ValueError):  # a path
            found.append(Requirement(text))
    return found


def _allows(requirement: Requirement, version: str) -> bool:
    try:
        return requirement.specifier.contains(version, prereleases=True)
    except ValueError:
        return False


def _version(dist_info: Path) -> str:
    return dist_info.stem.partition("-")[2]
