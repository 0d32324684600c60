"""What installed packages ask of one another, by their own metadata."""

from functools import cache

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import Package, Snapshot


def requirement_on(snapshot: Snapshot, package: Package, name: str) -> SpecifierSet | None:
    """None where `package` does not need `name` here, or needs it only for an extra."""
    first_word = name.partition("-")[0]
    lines = [line for line in package.requires if line.lower().startswith(first_word)]
    for requirement in map(_parse, lines):
        if requirement and canonicalize_name(requirement.name) == name:
            if _applies(requirement, snapshot):
                return requirement.specifier
    return None


def requirements_on(snapshot: Snapshot, name: str) -> dict[str, SpecifierSet]:
    """By the name of the package that asks."""
    asked = {each.name: requirement_on(snapshot, each, name) for each in snapshot.packages.values()}
    return {asker: specifier for asker, specifier in asked.items() if specifier is not None}


def unmet_by(snapshot: Snapshot, name: str, version: Version) -> dict[str, SpecifierSet]:
    asked = requirements_on(snapshot, name)
    return {asker: wanted for asker, wanted in asked.items() if not admits(wanted, version)}


def admits(specifier: SpecifierSet, version: Version) -> bool:
    """Builds are ignored on both sides: ==2.5.1+cu121 admits 2.5.1."""
    return _without_builds(specifier).contains(version.public, prereleases=True)


def describe_need(snapshot: Snapshot, asker: str, name: str, specifier: SpecifierSet) -> str:
    return f"{asker} {snapshot.packages[asker].version} requires {name}{specifier}"


@cache
def _without_builds(specifier: SpecifierSet) -> SpecifierSet:
    return SpecifierSet(",".join(str(each).partition("+")[0] for each in specifier))


@cache
def _parse(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def _applies(requirement: Requirement, snapshot: Snapshot) -> bool:
    if requirement.marker is None:
        return True
    environment = {"extra": "", "platform_machine": snapshot.host.machine}
    target = known(snapshot.target)
    if target and (python := known(target.version)):
        environment["python_version"] = f"{python.major}.{python.minor}"
        environment["python_full_version"] = str(python)
    try:
        return requirement.marker.evaluate(environment)
    except (UndefinedComparison, UndefinedEnvironmentName):
        return False
