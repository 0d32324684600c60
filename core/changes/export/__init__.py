"""Handing a fix over, as a script or as Dockerfile lines that hold no secret and no own path."""

import json
from collections.abc import Sequence
from pathlib import Path

import msgspec

from cudafix.core.changes.export import dockerfile, script
from cudafix.core.changes.export.portable import Portable, comment
from cudafix.core.changes.journal import require_known_format
from cudafix.core.model.errors import UnreadableRecord
from cudafix.core.model.plan import EditVariables, Plan
from cudafix.core.model.snapshot import Target
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.core.system import files

FORMAT = 1

_Edit = tuple[str, Action, str, tuple[str | None, ...]]


class Export(msgspec.Struct, frozen=True):
    """One fix, as a run stores it: finished lines, which outlast any change to the plan's types."""

    python: str  # a shell word for the Python to change
    script: list[str]
    dockerfile: list[str]
    edits: list[_Edit]
    format: int = FORMAT

    @classmethod
    def of(cls, plan: Plan, target: Target | None, cwd: Path | None) -> "Export":
        portable = Portable(target, cwd)
        heading = comment(*map(portable.mark, (f"cudafix: {plan.title}", plan.why, *plan.cautions)))
        steps = (step for step in plan.steps if isinstance(step, EditVariables))
        edits = (portable.edit(edit) for step in steps for edit in step.edits)
        return cls(
            script.python_word(target, cwd),
            [*heading, *script.body(plan, portable)],
            [*heading, *dockerfile.body(plan, portable)],
            [(edit.name, edit.action, edit.value, edit.when) for edit in edits],
        )

    @classmethod
    def read(cls, path: Path) -> "Export":
        try:
            stored = json.loads(path.read_bytes())
            require_known_format(stored["format"], FORMAT, path)
            return msgspec.convert(stored, cls)
        except (OSError, ValueError, LookupError, TypeError, msgspec.MsgspecError) as error:
            raise UnreadableRecord(f"the steps saved in {path} are missing or damaged") from error

    def write(self, path: Path) -> None:
        files.write_whole(path, json.dumps(msgspec.to_builtins(self)).encode())


def whole_script(fixes: Sequence[Export]) -> str:
    edits = [VariableEdit(*edit) for fix in fixes for edit in fix.edits]
    return script.whole(fixes[0].python, [fix.script for fix in fixes], edits)


def whole_dockerfile(fixes: Sequence[Export]) -> str:
    return dockerfile.whole([fix.dockerfile for fix in fixes])


def as_script(plan: Plan, target: Target | None = None, cwd: Path | None = None) -> str:
    return whole_script([Export.of(plan, target, cwd)])


def as_dockerfile(plan: Plan, target: Target | None = None, cwd: Path | None = None) -> str:
    return whole_dockerfile([Export.of(plan, target, cwd)])
