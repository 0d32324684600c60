"""Steps as shell lines, and whole plans as a script or as Dockerfile lines."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from cudafix.core.model.plan import (
    CHECK_CANNOT_RUN,
    Argv,
    ChangeCommand,
    Check,
    ClearCache,
    EditVariables,
    Install,
    MakeLinks,
    Manual,
    Plan,
    Prepare,
    Step,
    WriteFile,
)
from cudafix.core.model.variables import Action, VariableEdit, shell_lines


def step_lines(step: Step) -> tuple[str, ...]:
    """What the step does, for POSIX sh. A quoted argument may span lines."""
    match step:
        case Prepare() | Install():
            return (_command(step.argv, step.variables, step.cwd),)
        case ChangeCommand() | Check():
            return (_command(step.argv, step.variables),)
        case EditVariables():
            return tuple(shell_lines(step.edits))
        case WriteFile():
            write = f"{_join('printf', '%s', step.content)} > {_join(step.path)}"
            return (write, _join("chmod", "+x", step.path)) if step.executable else (write,)
        case MakeLinks():
            return tuple(_join("ln", "-sfn", target, link) for link, target in step.links)
        case ClearCache():
            removals = tuple(_join("rm", "-rf", path) for path in step.paths)
            return (*removals, _join(*step.argv)) if step.argv else removals
        case Manual():
            command = (_join(*step.argv),) if step.argv else ()
            return (*command, *step.text.splitlines())


def as_script(plan: Plan) -> str:
    """Stops at the first failure. Unlike cudafix, it saves nothing for undo."""
    lines = ["#!/bin/sh", *_heading(plan), "set -e"]
    for step in plan.steps:
        lines += ["", *_comment(step.title), *(_left_to_user(step) or _runnable(step))]
        if isinstance(step, EditVariables):
            lines += _comment("These end with the script: add them to your activation or job.")
    return "\n".join(lines) + "\n"


def as_dockerfile(plan: Plan) -> str:
    """Lines to follow those that create the environment."""
    lines = _heading(plan)
    for step in plan.steps:
        lines += ["", *_comment(step.title)]
        if isinstance(step, EditVariables):
            lines += [line for edit in step.edits for line in _env_instruction(edit)]
        else:
            lines += _left_to_user(step) or _run_instruction(_runnable(step))
    return "\n".join(lines) + "\n"


def _heading(plan: Plan) -> list[str]:
    return _comment(f"cudafix: {plan.title}", plan.why, *plan.cautions)


def _left_to_user(step: Step) -> list[str]:
    if isinstance(step, Manual):
        return _comment("Do this yourself:", *step_lines(step))
    if isinstance(step, ChangeCommand):
        return _comment("From now on, run:", *step_lines(step))
    return []


def _runnable(step: Step) -> list[str]:
    """With the housekeeping that the executor does around a step."""
    lines = list(step_lines(step))
    match step:
        case Prepare():
            empty = [_join("rm", "-rf", step.folder)] if step.fresh else []
            return [*empty, *_make_folders([step.folder]), *lines]
        case WriteFile():
            return [*_make_folders([step.path.parent]), *lines]
        case MakeLinks():
            return [*_make_folders(link.parent for link, _ in step.links), *lines]
        case Check():
            return [f"{{ {line} || [ $? -eq {CHECK_CANNOT_RUN} ]; }}" for line in lines]
        case _:
            return lines


def _make_folders(folders: Iterable[Path]) -> list[str]:
    return [_join("mkdir", "-p", folder) for folder in dict.fromkeys(folders)]


def _run_instruction(lines: list[str]) -> list[str]:
    if any(not line.isprintable() or "<<" in line for line in lines):
        # Docker would end the instruction at a line break, and take << for a here-document.
        return ["RUN " + json.dumps(["/bin/sh", "-c", " && ".join(lines)], ensure_ascii=False)]
    return ["RUN " + " \\\n && ".join(lines)] if lines else []


def _env_instruction(edit: VariableEdit) -> list[str]:
    name, value = edit.name, re.sub(r'(["\\$])', r"\\\1", edit.value)
    forms = {
        Action.SET: value,
        Action.PREPEND: f"{value}${{{name}:+:${name}}}",
        Action.APPEND: f"${{{name}:+${name}:}}{value}",
    }
    if edit.action in forms and edit.value.isprintable():
        return [f'ENV {name}="{forms[edit.action]}"']
    return _comment("ENV cannot say this: change the line that sets it.", *shell_lines([edit]))


def _command(argv: Argv, variables: Mapping[str, str], cwd: Path | None = None) -> str:
    assignments = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    command = " ".join([*assignments, _join(*argv)])
    return f"({_join('cd', cwd)} && {command})" if cwd else command


def _join(*words: str | Path) -> str:
    return shlex.join(map(str, words))


def _comment(*texts: str) -> list[str]:
    lines = [line for text in texts for line in text.splitlines()]
    return ["# " + "".join(c if c.isprintable() else " " for c in line) for line in lines]
