"""The program that installs into the target: its pip, the user's uv, or a borrowed pip."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from cudafix.core.model.fact import known
from cudafix.core.model.plan import Argv, Prepare, Step
from cudafix.core.model.snapshot import Manager, Snapshot
from cudafix.core.session.situation import Situation

_PIP_WITH_REPORT = Version("22.2")


@dataclass(frozen=True)
class InstallTool:
    program: Argv
    target_options: Argv = ()
    is_uv: bool = False
    reports: bool = False  # can list what an install would add
    setup: tuple[Step, ...] = ()  # must come before any command

    def command(self, action: str, *arguments: str | Path) -> Argv:
        return (*self.program, action, *self.target_options, *map(str, arguments))


def python_of(snapshot: Snapshot) -> str:
    """Plain `python` for a machine that is known only from a log."""
    target = known(snapshot.target)
    return str(target.python) if target and snapshot.probed else "python"


def tool_for(situation: Situation) -> InstallTool:
    snapshot = situation.snapshot
    target, python = known(snapshot.target), python_of(snapshot)
    uv = snapshot.tools.get("uv")
    if target and uv and (not target.has_pip or target.manager in (Manager.UV, Manager.UV_PROJECT)):
        return InstallTool((str(uv), "pip"), ("--python", python), is_uv=True)
    if target and not target.has_pip:
        return _borrowed_pip(situation)
    pip = snapshot.packages.get("pip")
    reports = pip is not None and pip.version >= _PIP_WITH_REPORT
    return InstallTool((python, "-m", "pip"), reports=reports)


def own_folder(situation: Situation, kind: str, *purpose: str) -> Path:
    """One for each environment and purpose, so that two runs never empty each other's."""
    key = "\0".join((python_of(situation.snapshot), *purpose)).encode(errors="replace")
    return situation.cache / kind / hashlib.sha256(key).hexdigest()[:8]


def _borrowed_pip(situation: Situation) -> InstallTool:
    """Python's bundled pip, unpacked in cudafix's folder, so that the target gains nothing."""
    python, folder = python_of(situation.snapshot), own_folder(situation, "pip")
    unpack = Prepare(
        "Unpack Python's own pip, as this environment has none",
        (python, "-m", "venv", str(folder)),
        folder,
    )
    program = (str(folder / "bin/python"), "-m", "pip", "--python", python)
    return InstallTool(program, reports=True, setup=(unpack,))
