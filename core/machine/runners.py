"""The environment that conda, uv, Poetry or pixi would run a command in."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from cudafix.core.machine import projects
from cudafix.core.machine.interpreter import is_python, python_in
from cudafix.core.model.fact import Absent
from cudafix.core.system.reading import find_program
from cudafix.core.system.shell_script import COMPUTED

# None: the command says nothing about a Python. Absent: it names an environment that is not
# there, and examining another in its place would repair the wrong one.
Found: TypeAlias = Path | Absent | None

_VERBS = frozenset({"run", "install", "add", "update", "sync"})
_UNTOLD = Absent("only running the command would tell its environment: name it with --python")


@dataclass
class Surroundings:
    """The variables and folder that a command builds up before it starts its program."""

    environ: dict[str, str]
    cwd: Path
    because: str = ""

    def path(self, word: str) -> Path:
        return Path(os.path.abspath(self.cwd / word))

    def activate(self, prefix: Path, because: str) -> Path | Absent:
        if COMPUTED in str(prefix):
            return _UNTOLD
        python = python_in(prefix)
        if python is None:
            return Absent(f"the command uses {prefix}, which holds no Python yet")
        variable = "CONDA_PREFIX" if os.path.isdir(prefix / "conda-meta") else "VIRTUAL_ENV"
        path = self.environ.get("PATH", os.defpath)
        if path.split(os.pathsep)[0] != str(python.parent):
            self.environ["PATH"] = f"{python.parent}{os.pathsep}{path}"
        self.environ[variable] = str(prefix)
        self.because = because
        return python


def activate_conda(around: Surroundings, name_or_folder: str) -> Path | Absent:
    because = "the command names it to conda"
    if "/" in name_or_folder or COMPUTED in name_or_folder:
        return around.activate(around.path(name_or_folder), because)
    prefix = projects.named_conda_environment(name_or_folder, around.environ)
    missing = Absent(f"no conda environment named {name_or_folder} was found")
    return around.activate(prefix, because) if prefix else missing


def _conda(around: Surroundings, arguments: Sequence[str]) -> Found:
    options = _own_words(arguments) if "run" in arguments[:1] else arguments
    if folder := _option(options, "-p", "--prefix"):
        return activate_conda(around, str(around.path(folder)))
    if name := _option(options, "-n", "--name"):
        return activate_conda(around, name)
    active = around.environ.get("CONDA_PREFIX")
    uses_active = active and _VERBS.intersection(arguments[:1])
    return activate_conda(around, str(active)) if uses_active else None


def _uv(around: Surroundings, arguments: Sequence[str]) -> Found:
    verb = next((word for word in arguments if word in ("pip", "run", "sync", "add")), None)
    if verb is None:
        return None
    options = _own_words(arguments) if verb == "run" else arguments
    around.cwd = around.path(_option(options, "--directory"))
    project = projects.uv_project(around.path(_option(options, "--project")))
    if verb != "pip" and project and not {"--no-project", "--active"}.intersection(options):
        prefix = projects.uv_environment(project, around.environ)
        return around.activate(prefix, f"uv {verb} uses its project's environment")
    around.because = f"uv {verb} uses it"
    chosen = _option(options, "-p", "--python") or around.environ.get("UV_PYTHON", "")
    if chosen and os.path.isdir(around.path(chosen)):
        return around.activate(around.path(chosen), around.because)
    if "/" in chosen:
        return find_program(chosen, around.environ, around.cwd) or Absent(f"{chosen} is missing")
    if "--system" in options or around.environ.get("UV_SYSTEM_PYTHON") in ("1", "true"):
        return _python_outside_venvs(around.environ)
    discovered = _discovered_by_uv(around.environ, around.cwd)
    return around.activate(discovered, around.because) if discovered else None


def _poetry(around: Surroundings, arguments: Sequence[str]) -> Found:
    if not _VERBS.intersection(arguments):
        return None
    if active := _active_unless_base(around.environ):
        return around.activate(active, "Poetry uses the active environment")
    start = around.path(_option(_own_words(arguments), "-C", "--directory", "-P", "--project"))
    project = projects.folder_holding("pyproject.toml", start)
    if prefixes := projects.poetry_environments(project, around.environ) if project else []:
        return around.activate(prefixes[0], "Poetry made it for this project")
    if around.environ.get("POETRY_VIRTUALENVS_CREATE") in ("0", "false"):
        return None
    return Absent("Poetry's environment for this project was not found: name it with --python")


def _pixi(around: Surroundings, arguments: Sequence[str]) -> Found:
    options = _own_words(arguments)
    name = _option(options, "-e", "--environment") or "default"
    prefix = projects.pixi_environment(around.path(_option(options, "--manifest-path")), name)
    if prefix is None:
        return Absent("pixi has not installed this project's environment yet")
    return around.activate(prefix, "pixi made it for this project")


def _own_words(arguments: Sequence[str]) -> Sequence[str]:
    """What follows the program that a runner runs is that program's, not the runner's."""
    for position, word in enumerate(arguments):
        is_value = position > 0 and arguments[position - 1].startswith("-")
        is_program = word.endswith(".py") or "/" not in word and is_python(Path(word))
        if is_program or not (word.startswith("-") or is_value or word in _VERBS):
            return arguments[:position]
    return arguments


def _option(arguments: Sequence[str], *names: str) -> str:
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        if name in names:
            return value if equals else following
    return ""


def _active_unless_base(environ: Mapping[str, str]) -> Path | None:
    in_base = environ.get("CONDA_DEFAULT_ENV") == "base"
    active = environ.get("VIRTUAL_ENV") or (None if in_base else environ.get("CONDA_PREFIX"))
    return Path(active) if active else None


def _discovered_by_uv(environ: Mapping[str, str], cwd: Path) -> Path | None:
    folder = projects.folder_holding(".venv", cwd)
    return _active_unless_base(environ) or (folder / ".venv" if folder else None)


def _python_outside_venvs(environ: Mapping[str, str]) -> Path | None:
    folders = [
        folder
        for folder in environ.get("PATH", os.defpath).split(os.pathsep)
        if not os.path.isfile(Path(folder).parent / "pyvenv.cfg")
    ]
    search = {"PATH": os.pathsep.join(folders)}
    return find_program("python3", search) or find_program("python", search)


CONDAS = ("conda", "mamba", "micromamba")
RUNNERS: Mapping[str, Callable[[Surroundings, Sequence[str]], Found]] = {
    **dict.fromkeys(CONDAS, _conda),
    "uv": _uv,
    "poetry": _poetry,
    "pixi": _pixi,
}
