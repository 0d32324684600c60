"""One published wheel that the solver chose."""

from dataclasses import dataclass

from packaging.version import Version


@dataclass(frozen=True)
class Wheel:
    name: str
    version: Version
    variant: str = ""
    ordinary: bool = True  # on PyPI, and not only on PyTorch's index
    labelled: bool = True  # there its version names its build

    def __str__(self) -> str:
        return f"{self.name} {self.version}" + (f"+{self.variant}" if self.variant else "")

    @property
    def requirement(self) -> str:
        if self.labelled and not self.ordinary:
            return f"{self.name}=={self.version}+{self.variant}"
        # ==2.14.1 would be satisfied by a 2.14.1+cpu that is installed or lies on a find-links.
        return f"{self.name}{'===' if self.variant else '=='}{self.version}"
