"""pip, which changes whatever no other tool owns."""

from cudafix.core.installers import wheels
from cudafix.core.installers.arguments import any_install, pip_install, verb_of
from cudafix.core.installers.installer import Installer
from cudafix.core.model.command import InstallCommand, Tool
from cudafix.core.model.plan import Argv
from cudafix.core.model.snapshot import Manager


def _read(arguments: Argv) -> InstallCommand | None:
    verb, rest = verb_of(arguments)
    if verb in ("install", "wheel"):
        return pip_install(Tool.PIP, "pip", rest)
    return any_install("pip", rest) if verb == "uninstall" else None


INSTALLER = Installer(
    Manager.PIP,
    rank=9,
    owns=lambda place, request, name: True,
    steps=wheels.from_index,
    programs=r"pip[\d.]*",
    read=_read,
)
