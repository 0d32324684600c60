"""Which packages an install step will change, and which it did."""

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cudafix.core.changes.undo.entry import Difference
from cudafix.core.changes.wheels import Wheel, read_wheels
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Install, PackageChange
from cudafix.core.model.snapshot import Target

_DIST_INFO = re.compile(r"(?P<name>[^-/~][^-/]*)-(?P<version>[^/]+)\.dist-info")
_INSTALL_RECORDS = (
    re.compile(rf".*/(?:site|dist)-packages/{_DIST_INFO.pattern}/METADATA"),
    re.compile(r".*/conda-meta/(?P<name>[^/]+)-(?P<version>[^-/]+)-[^-/]+\.json"),
)


def expected_changes(step: Install, target: Target) -> tuple[PackageChange, ...]:
    """The plan's own list, completed from the wheels that have been downloaded since."""
    installed = {name: _version(folder) for name, folder in dist_infos(target).items()}
    planned = {str(canonicalize_name(change.name)): change for change in step.changes}
    for wheel in _wheels_to_install(step, target, installed):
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


def _wheels_to_install(step: Install, target: Target, installed: Mapping[str, str]) -> list[Wheel]:
    """The folder may hold more than is installed: a dependency that is already met stays."""
    wheels = sorted(read_wheels(step.wheel_folder), key=lambda wheel: wheel.version, reverse=True)
    reinstalls = "--force-reinstall" in step.argv
    waiting = _requirements_in(step.argv)
    chosen: dict[str, Wheel] = {}
    followed = set()
    while waiting:
        wanted = waiting.pop(0)
        name = canonicalize_name(wanted.name)
        met = name in installed and not reinstalls and _allows(wanted, installed[name])
        fitting = (w for w in wheels if w.name == name and _allows(wanted, str(w.version)))
        if wanted in followed or not (wheel := next(fitting, None)):
            continue
        followed.add(wanted)
        if not met:
            chosen.setdefault(name, wheel)
        if "--no-deps" not in step.argv and (not met or installed[name] == str(wheel.version)):
            waiting += [each for each in wheel.requires if _applies(each, wanted.extras, target)]
    return list(chosen.values())


def _requirements_in(argv: Sequence[str]) -> list[Requirement]:
    found = []
    for word in argv[argv.index("install") + 1 :] if "install" in argv else ():
        with contextlib.suppress(ValueError):  # an option or a path
            found.append(Requirement(word))
    return found


def _allows(requirement: Requirement, version: str) -> bool:
    try:
        return requirement.specifier.contains(version, prereleases=True)
    except ValueError:
        return False


def _applies(requirement: Requirement, extras: Iterable[str], target: Target) -> bool:
    python = {}
    if version := known(target.version):
        python["python_full_version"] = str(version)
        python["python_version"] = f"{version.major}.{version.minor}"
    marker = requirement.marker
    return not marker or any(marker.evaluate({**python, "extra": x}) for x in ("", *extras))


def _version(dist_info: Path) -> str:
    return dist_info.stem.partition("-")[2]
