"""Run the command in the environment that has its packages."""

import shlex
from pathlib import Path

from cudafix.core.machine.interpreter import is_environment
from cudafix.core.model.plan import Extent, Manual, Plan
from cudafix.core.session.environments import activation_line
from cudafix.core.session.situation import Planned, Planner, Situation


def plan(situation: Situation) -> Planned:
    prefix = Path(situation.finding.details.get("path", ""))
    if not (situation.command and prefix.is_absolute() and is_environment(prefix)):
        return []
    program, *rest = situation.command
    if Path(program).name.startswith("python"):  # a path would lead past the activation
        program = "python"
    lines = f"{activation_line(prefix)}\n{shlex.join([program, *rest])}"
    step = Manual("Activate it, and run the command again", text=lines)
    why = "It has the missing module already, so nothing needs installing."
    return [Plan("activate-environment", f"Use {prefix}", (step,), Extent.SETTING, why)]


PLANNER = Planner(frozenset({"environment-not-active"}), plan)
