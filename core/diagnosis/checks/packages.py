"""Packages that are incomplete, that overlap, or whose requirements are not met."""

import os
from collections.abc import Iterator

from packaging.version import Version

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.frameworks.registry import framework_of
from cudafix.core.frameworks.variants import best_first, harmful_overlaps
from cudafix.core.machine.libraries.survey import LibrarySurvey
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Detail, Finding
from cudafix.core.model.snapshot import EnvironmentKind, Package, Snapshot
from cudafix.core.packages.integrity import half_removed, has_true_record, lost_files
from cudafix.core.packages.requirements import Unmet, admits, unmet

# Builds of one project under other names: any of them serves a package that asks for another.
_STAND_INS = ("opencv", "pillow", "psycopg2", "faiss", "xgboost", "paddlepaddle")
# Whether these are missed is for the loader's model to say: a system CUDA serves as well.
_CUDA_WHEELS = ("nvidia-", "cuda-toolkit", "triton")


def package_faults(survey: LibrarySurvey) -> Iterator[Finding]:
    snapshot, overlapping = survey.snapshot, set[str]()
    for overlap in harmful_overlaps(snapshot):
        overlapping.update(overlap.names)
        kept, *others = best_first(snapshot, overlap)
        named = ", ".join(f"{each.name} {each.version}" for each in others)
        yield make_finding(
            "packages-overlap",
            f"{named} and {kept.name} {kept.version} install the same files",
            {"package": kept.name, "path": overlap.file},
            next_action=f"Uninstall {' and '.join(each.name for each in others)}, then "
            f"reinstall {kept.name} with --force-reinstall --no-deps.",
        )
    yield from (f for f in incomplete_packages(snapshot) if f.details["package"] not in overlapping)


def incomplete_packages(snapshot: Snapshot, *, thorough: bool = False) -> Iterator[Finding]:
    target = known(snapshot.target)
    if target is None or not snapshot.probed:
        return
    for package in snapshot.packages.values():
        if lost := lost_files(package, thorough=thorough):
            more = " and other files are" if lost[1:] else " is"
            yield _incomplete(package, f"its {lost[0]}{more} gone or empty", lost[0])
        elif package.problem and _is_in_own_venv(snapshot, package):
            yield _incomplete(package, package.problem, package.metadata_folder.name)
    if target.install_folder:
        for package in half_removed(target.install_folder, snapshot.packages):
            left = package.metadata_folder.name
            yield _incomplete(package, f"an interrupted pip has left only {left}", left)


def _is_in_own_venv(snapshot: Snapshot, package: Package) -> bool:
    """There, one that names no installer is pip's all the same."""
    target = known(snapshot.target)
    if target is None or target.kind is not EnvironmentKind.VENV:
        return False
    return package.installer != "conda" and package.metadata_folder.parent == target.install_folder


def _incomplete(package: Package, reason: str, file: str) -> Finding:
    return make_finding(
        "install-incomplete",
        f"{package.name} {package.version} is only partly installed: {reason}",
        {
            "package": package.name,
            "package_version": str(package.version),
            "path": os.path.join(package.metadata_folder.parent, file),
        },
    )


def unmet_requirements(snapshot: Snapshot, blamed: set[str]) -> Iterator[Finding]:
    """What `pip check` finds, less its false alarms and what is `blamed` for a fault already."""
    by_name: dict[str, list[Unmet]] = {}
    for each in unmet(snapshot) if snapshot.probed else ():
        if blamed.isdisjoint((each.asker, each.name)) and _is_real(snapshot, each):
            by_name.setdefault(each.name, []).append(each)
    for name, (first, *others) in by_name.items():
        details: dict[Detail, str] = {
            "package": name,
            "importer": first.asker,
            "needed": str(first.specifier),
            "found": str(first.found or ""),
        }
        also = "".join(f" Also, {each.need}." for each in others[:3])
        yield make_finding(
            "package-skew" if first.found else "module-missing",
            str(first),
            details,
            explanation=f"The metadata of {first.asker} says so, and installers do not stop a "
            f"later install from breaking it.{also}",
            next_action=f"Install '{name}{first.specifier}', or another release of {first.asker}.",
        )


def _is_real(snapshot: Snapshot, need: Unmet) -> bool:
    asker = snapshot.packages[need.asker]
    # conda and Linux distributions choose versions themselves, and do not update this metadata.
    if not (has_true_record(asker) or asker.editable or _is_in_own_venv(snapshot, asker)):
        return False
    if need.found:
        return not admits(need.specifier, Version(need.found.base_version))
    if need.name.startswith(_CUDA_WHEELS) or need.name in snapshot.conda_packages:
        return False
    if framework := framework_of(need.name):
        if need.name in framework.table.packages and framework.installed(snapshot):
            return False
    family = need.name.partition("-")[0]
    if family in _STAND_INS and any(name.startswith(family) for name in snapshot.packages):
        return False
    return not _is_importable(snapshot, need.name)


def _is_importable(snapshot: Snapshot, name: str) -> bool:
    """A fork, a nightly or a system build can provide the module under another name or none."""
    target, module = known(snapshot.target), name.replace("-", "_")
    files = (f"{module}.py", f"{module}/__init__.py")
    folders = (target.import_path or target.site_packages) if target else ()
    return any(os.path.isfile(folder / file) for folder in folders for file in files)
