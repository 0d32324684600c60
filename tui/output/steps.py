"""Steps and their outcome in the words that every view shares."""

import shlex
from collections.abc import Iterator, Mapping

from cudafix.core.model.events import Progress
from cudafix.core.model.experiment import CandidateStatus
from cudafix.core.model.outcome import Attempt, Report, StepStatus, Verdict
from cudafix.core.model.plan import (
    Argv,
    ChangeCommand,
    Check,
    EditVariables,
    Install,
    MakeLinks,
    Manual,
    PackageChange,
    Plan,
    Prepare,
    Step,
    WriteFile,
)
from cudafix.core.model.variables import VariableEdit
from cudafix.tui.output.script import step_lines

LONG_WORK_SECONDS = 20  # after which the user has looked away, and the bell rings
NOTHING_CHANGES = "Candidates are tried in a throwaway copy: your environment does not change."
CANDIDATE_WORDS = {
    CandidateStatus.TRYING: "trying",
    CandidateStatus.WORKS: "works",
    CandidateStatus.FURTHER: "gets further",
    CandidateStatus.FAILS: "fails",
    CandidateStatus.UNRESOLVABLE: "does not fit",
}
_MOST_LINES = 6
_MOST_COUNTED = 100_000  # a larger total reads better as a share


def readable_lines(step: Step) -> list[str]:
    """What a person needs to consent. The exact lines are in --json, a saved script and a copy."""
    if isinstance(step, WriteFile) and step.before is not None:
        return step.diff.splitlines()[1:]
    if isinstance(step, Prepare | Check) and step.shown:
        return [step.shown]
    lines = "\n".join(step_lines(step)).splitlines()
    if isinstance(step, Manual | EditVariables) or len(lines) <= _MOST_LINES:
        return lines
    if isinstance(step, WriteFile):
        return [f"write {step.path} ({len(step.content.splitlines())} lines)"]
    kept = _MOST_LINES - 1 if isinstance(step, MakeLinks) else 1
    return [*lines[:kept], f"... and {len(lines) - kept} more lines"]


def download_size(plan: Plan) -> int:
    installs = (step for step in plan.steps if isinstance(step, Install))
    packages = sum(change.download_bytes for step in installs for change in step.changes)
    return packages + sum(getattr(step, "download_bytes", 0) for step in plan.steps)


def changes_made(attempt: Attempt) -> Iterator[PackageChange | VariableEdit | str]:
    """A string is the title of a step that wrote files."""
    for step, result in zip(attempt.fix.plan.steps, attempt.steps, strict=False):
        if result.status is not StepStatus.DONE:
            continue
        if isinstance(step, Install):
            yield from result.changes or step.changes or [step.title]
        elif isinstance(step, EditVariables):
            yield from step.edits
        elif isinstance(step, WriteFile | MakeLinks):
            yield step.title


def progress_count(progress: Progress) -> str:
    if progress.total > _MOST_COUNTED:
        return f"{progress.done / progress.total:.0%}"
    return f"{progress.done:,} of {progress.total:,}" if progress.total else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return "<1 s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def round_duration(seconds: float) -> str:
    return duration(seconds).removesuffix(" 00 s")


def command_line(argv: Argv, variables: Mapping[str, str] | None = None) -> str:
    settings = [f"{name}={shlex.quote(value)}" for name, value in (variables or {}).items()]
    return " ".join([*settings, shlex.join(argv)])


def changed_command(report: Report) -> str:
    """What the user must type from now on, where a fix made that differ."""
    kept = (attempt.fix.plan for attempt in report.attempts if attempt.status.kept)
    changed = any(isinstance(step, ChangeCommand) for plan in kept for step in plan.steps)
    if changed or report.verdict is Verdict.WORKAROUND:
        return command_line(report.command, report.command_variables)
    return ""


def shell_hint(report: Report) -> str:
    """It names the environment, since the shell that needs it may not have that one active."""
    prefix = report.snapshot.prefix if report.snapshot else None
    where = f" --python {shlex.quote(str(prefix))}" if prefix else ""
    return f'eval "$(cudafix env{where})"' if report.variable_edits else ""
