"""`cudafix env` and `cudafix run`: the saved variables, for shells that were not activated anew."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from cudafix.core.changes.saved_variables import saved_edits
from cudafix.core.machine.target import find_target
from cudafix.core.model.errors import BadInput, ExitStatus
from cudafix.core.model.fact import known
from cudafix.core.model.variables import VariableEdit, apply_edits, shell_lines, shell_named
from cudafix.core.system.process import become
from cudafix.tui.output.json_output import print_json
from cudafix.tui.requests import runnable


def env(options: Namespace) -> int:
    edits = _edits(options)
    if options.json:
        edited = apply_edits(os.environ, edits)
        print_json({"variables": {e.name: edited.get(e.name) for e in edits}})
    else:
        # A shell reads this, so it is written exactly, and not made fit for a screen.
        lines = shell_lines(edits, os.environ, shell_named(_caller()))
        sys.stdout.buffer.writelines(os.fsencode(line) + b"\n" for line in lines)
    return ExitStatus.OK


def run(options: Namespace) -> int:
    if not options.command:
        raise BadInput("name the command to run: cudafix run -- CMD")
    become(runnable(options.command), apply_edits(os.environ, _edits(options)))


def _caller() -> str:
    """Not $SHELL: a bash job script is often started by someone who logs in to tcsh."""
    try:
        return Path(f"/proc/{os.getppid()}/comm").read_text().strip()
    except OSError:
        return "sh"


def _edits(options: Namespace) -> tuple[VariableEdit, ...]:
    target = known(find_target(runnable(options.command), options.python, os.environ, Path.cwd()))
    return tuple(saved_edits(target.prefix)) if target else ()
