"""The releases of torch and its satellites that a failed install asked for."""

from dataclasses import dataclass

from packaging.specifiers import SpecifierSet

from cudafix.core import data
from cudafix.core.installers.arguments import parse_wanted
from cudafix.core.machine.command import read_command
from cudafix.core.session.situation import Situation
from cudafix.fixes.packages.implied import stated_version

_FAMILY = ("torch", "torchvision", "torchaudio", "xformers", "vllm")


@dataclass(frozen=True)
class Asked:
    name: str
    specifier: SpecifierSet

    @property
    def variant(self) -> str:
        """The build after the + of an exact pin, where it is one that PyTorch has published."""
        builds = {each.version.partition("+")[2] for each in self.specifier}
        published = {variant for each in data.torch_releases() for variant in each.variants}
        return next((variant for variant in sorted({"cpu", *published}) if variant in builds), "")


def asked_for(situation: Situation) -> list[Asked]:
    """From the command, or else from the log. torch comes first."""
    command = read_command(situation.command, situation.snapshot.variables, situation.cwd).build
    asked = {each.name: each.specifier for each in command.wanted} if command else {}
    version = stated_version(situation.finding, "package_version")
    blamed = situation.finding.details.get("package", "")
    needed = parse_wanted(situation.finding.details.get("needed", ""))
    asked.setdefault(needed.name, needed.specifier)
    asked.setdefault(blamed, SpecifierSet(f"=={version}" if version else ""))
    return [Asked(name, asked[name]) for name in _FAMILY if name in asked]
