"""Packages that a fix wants installed."""

from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cudafix.core.model.plan import Argv, PackageChange
from cudafix.core.model.snapshot import Snapshot


@dataclass(frozen=True)
class Wanted:
    requirements: tuple[Requirement, ...]
    label: str = ""
    index: str = ""  # searched besides the user's own

    def __str__(self) -> str:
        return self.label or ", ".join(
            f"{each.name} {version_asked(each)}".strip() for each in self.requirements
        )

    @property
    def pins(self) -> Argv:
        return tuple(map(str, self.requirements))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(canonicalize_name(each.name) for each in self.requirements)

    def by_index(self) -> tuple["Wanted", ...]:
        """Split for tools that tie all that they add to one index, which has only + builds."""
        builds = tuple(each for each in self.requirements if "+" in str(each.specifier))
        others = tuple(each for each in self.requirements if each not in builds)
        parts = (Wanted(builds, index=self.index), Wanted(others))
        return tuple(part for part in parts if part.requirements)

    def changes(self, snapshot: Snapshot) -> tuple[PackageChange, ...]:
        return tuple(
            PackageChange(
                name,
                str(snapshot.packages[name].version) if name in snapshot.packages else "",
                version_asked(requirement) or "latest",
            )
            for name, requirement in zip(self.names, self.requirements, strict=True)
        )


def version_asked(requirement: Requirement) -> str:
    """2.14.1 for an exact pin, and otherwise the specifier: <2."""
    return str(requirement.specifier).lstrip("=")
