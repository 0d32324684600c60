"""`uv pip`, and uv outside a project."""

import os
from collections.abc import Mapping
from pathlib import Path

from cudafix.core.installers import wheels
from cudafix.core.installers.arguments import any_install, option, own_words, pip_install, verb_of
from cudafix.core.installers.installer import Installer
from cudafix.core.installers.shell import Found, Shell, active_unless_base, folder_holding
from cudafix.core.installers.tool import uses_uv
from cudafix.core.model.command import InstallCommand, Tool
from cudafix.core.model.fact import Absent
from cudafix.core.model.plan import Argv
from cudafix.core.model.snapshot import Manager
from cudafix.core.system.reading import find_program


def _read(arguments: Argv) -> InstallCommand | None:
    family, rest = verb_of(arguments)
    verb, rest = verb_of(rest) if family == "pip" else ("", ())
    if verb == "install":
        return pip_install(Tool.UV_PIP, "uv", rest)
    return any_install("uv", rest) if verb in ("uninstall", "sync") else None


def _enter(shell: Shell, arguments: Argv) -> Found:
    verb, options = verb_of(arguments)[0], own_words(arguments)
    if verb not in ("pip", "run", "sync", "add", "remove"):
        return None
    shell.cwd = shell.path(option(options, "--directory"))
    shell.because = f"uv {verb} uses it"
    chosen = option(options, "-p", "--python") or shell.environ.get("UV_PYTHON", "")
    if chosen and os.path.isdir(shell.path(chosen)):
        return shell.activate(shell.path(chosen), shell.because)
    if "/" in chosen:
        return find_program(chosen, shell.environ, shell.cwd) or Absent(f"{chosen} is missing")
    if "--system" in options or shell.environ.get("UV_SYSTEM_PYTHON") in ("1", "true"):
        return _python_outside_venvs(shell.environ)
    folder = folder_holding(".venv", shell.cwd)
    discovered = active_unless_base(shell.environ) or (folder / ".venv" if folder else None)
    return shell.activate(discovered, shell.because) if discovered else None


def _python_outside_venvs(environ: Mapping[str, str]) -> Path | None:
    folders = [
        folder
        for folder in environ.get("PATH", os.defpath).split(os.pathsep)
        if not os.path.isfile(Path(folder).parent / "pyvenv.cfg")
    ]
    search = {"PATH": os.pathsep.join(folders)}
    return find_program("python3", search) or find_program("python", search)


INSTALLER = Installer(
    Manager.UV,
    rank=8,
    owns=lambda place, request, name: uses_uv(place.snapshot),
    steps=wheels.from_index,
    programs="uv",
    read=_read,
    enter=_enter,
)
