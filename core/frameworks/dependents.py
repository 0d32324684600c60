"""To be deleted: import cudafix.core.packages.requirements."""

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudafix.core.model.snapshot import Snapshot
from cudafix.core.packages.requirements import admits, requirement_on, requirements_on

__all__ = ["admits", "describe_need", "requirement_on", "requirements_on", "unmet_by"]


def unmet_by(snapshot: Snapshot, name: str, version: Version) -> dict[str, SpecifierSet]:
    asked = requirements_on(snapshot, name)
    return {asker: wanted for asker, wanted in asked.items() if not admits(wanted, version)}


def describe_need(snapshot: Snapshot, asker: str, name: str, specifier: SpecifierSet) -> str:
    return f"{asker} {snapshot.packages[asker].version} requires {name}{specifier}"
