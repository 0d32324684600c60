"""Steps as shell lines, to be read or copied on this machine."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from cudafix.core.model.plan import (
    Argv,
    ChangeCommand,
    Check,
    ClearCache,
    EditVariables,
    Install,
    MakeLinks,
    Manual,
    Prepare,
    Step,
    WriteFile,
)
from cudafix.core.model.variables import shell_lines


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
        case MakeLinks(copies=True):
            return tuple(_join("cp", "-a", f"{source}/.", folder) for folder, source in step.links)
        case MakeLinks():
            return tuple(_join("ln", "-sfn", target, link) for link, target in step.links)
        case ClearCache():
            removals = tuple(_join("rm", "-rf", path) for path in step.paths)
            return (*removals, _join(*step.argv)) if step.argv else removals
        case Manual():
            command = (_join(*step.argv),) if step.argv else ()
            return (*command, *step.text.splitlines())


def _command(argv: Argv, variables: Mapping[str, str], cwd: Path | None = None) -> str:
    assignments = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    command = " ".join([*assignments, _join(*argv)])
    return f"({_join('cd', cwd)} && {command})" if cwd else command


def _join(*words: str | Path) -> str:
    return shlex.join(map(str, words))
