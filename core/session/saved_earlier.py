"""Use the variables that an earlier fix saved, where they did not reach this command."""

import os

from cudafix.core.changes import startup
from cudafix.core.changes.saved_variables import saved_edits
from cudafix.core.model.plan import EditVariables, Extent, Plan
from cudafix.core.model.variables import Action, apply_edits
from cudafix.core.session.situation import Planned, Planner, Situation

_CAUSES = """cuda-library-missing cuda-library-shadowed libstdcxx-too-old system-package-missing
nvcc-missing toolkit-torch-mismatch cuda-headers-missing link-library-missing
host-compiler-too-new host-compiler-missing runtime-compiler-missing""".split()


def plan(situation: Situation) -> Planned:
    """Other fixes see the machine with these variables applied, and so find nothing to do."""
    prefix, command = situation.snapshot.prefix, situation.parsed
    if not (prefix and command and command.argv and situation.snapshot.probed):
        return []
    if command.python and not command.installs and startup.read_record(prefix)[1]:
        return []  # the start-up hook has applied them
    lacking = tuple(
        edit
        for edit in saved_edits(prefix)
        if edit.action is not Action.UNSET and apply_edits(os.environ, [edit]) != dict(os.environ)
    )
    if not lacking:
        return []
    names = ", ".join(dict.fromkeys(edit.name for edit in lacking))
    step = EditVariables(f"Save {names} again", lacking)
    why = "An earlier fix saved them for this environment, and this shell does not have them."
    return [Plan("use-saved-variables", f"Use the saved {names}", (step,), Extent.SETTING, why)]


PLANNER = Planner(frozenset(_CAUSES), plan)
