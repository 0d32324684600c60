"""A report in plain lines, shaped like a compiler's error."""

import shlex
from collections.abc import Sequence

from cudafix.core.model.fact import known
from cudafix.core.model.finding import Confirmation, Finding, Role
from cudafix.core.model.outcome import Attempt, FixStatus, Report, Verdict
from cudafix.core.model.plan import ChangeCommand, Fix, Install, PackageChange, Risk
from cudafix.core.model.snapshot import EnvironmentKind, Manager
from cudafix.core.model.units import human_size
from cudafix.core.model.variables import shell_lines
from cudafix.tui.output.console import Console
from cudafix.tui.output.plain_machine import print_inventory, print_stack
from cudafix.tui.output.script import step_lines

_MARKS = {Role.ROOT: ">", Role.CONSEQUENCE: "|", Role.HARMLESS: "~"}
_CONFIRMATIONS = {
    Confirmation.CONFIRMED: "This machine confirms it.",
    Confirmation.CONTRADICTED: "This machine does not show it now.",
}
_ENDINGS = {
    FixStatus.FIXED: ("fixed", "bold green"),
    FixStatus.PROGRESS: ("helped", "bold green"),
    FixStatus.UNVERIFIED: ("applied, not proven", "bold yellow"),
    FixStatus.DID_NOT_HELP: ("did not help", "bold yellow"),
    FixStatus.FAILED: ("failed", "bold red"),
    FixStatus.CANCELLED: ("cancelled", "bold yellow"),
    FixStatus.DRY_RUN: ("dry run", "bold"),
}
_MOST_EVIDENCE = 6
_LONGEST_EVIDENCE = 400


def numbered_fixes(report: Report) -> dict[int, Fix]:
    fixes = (f for p in report.problems if not p.finding.resolved for f in p.fixes)
    return dict(enumerate({fix.plan.key: fix for fix in fixes}.values(), start=1))


def print_report(console: Console, report: Report, with_advice: bool = True) -> None:
    """`with_advice` is off when a question follows, and the steps are shown on review."""
    console.line()
    if report.snapshot and report.snapshot.probed and not report.attempts:
        print_stack(console, report.snapshot, [p.finding for p in report.problems])
        if not (report.logs or report.command):
            print_inventory(console, report.snapshot)
    numbers = {fix.plan.key: number for number, fix in numbered_fixes(report).items()}
    tried = {attempt.fix.plan.key for attempt in report.attempts}
    for problem in report.problems:
        print_finding(console, problem.finding, report, brief=problem.finding.resolved)
        if problem.finding.resolved:
            continue
        for rank, fix in enumerate(f for f in problem.fixes if f.plan.key not in tried):
            if number := numbers.pop(fix.plan.key, 0):
                in_full = fix.risk is Risk.MANUAL or report.dry_run or (with_advice and not rank)
                print_fix(console, number, fix, with_steps=in_full)
        for reason in problem.declined:
            console.prose(reason, "not offered: ", "dim")
        console.line()
    if with_advice:
        print_summary(console, report)


def print_finding(console: Console, finding: Finding, report: Report, brief: bool = False) -> None:
    kind, style = ("resolved", "bold green") if finding.resolved else ("error", "bold red")
    console.prose(finding.title, f"{kind}[{finding.cause}]: ", style)
    if finding.resolved:
        return
    _print_evidence(console, finding, report, 1 if brief else _MOST_EVIDENCE)
    if brief:
        return
    repeats = f"It appears {finding.repeats} times." if finding.repeats > 1 else ""
    confirmation = _CONFIRMATIONS.get(finding.confirmation, "") if finding.evidence else ""
    if note := " ".join(filter(None, (finding.explanation, repeats, confirmation))):
        console.prose(note, "  = note: ", "bold")
    if finding.next_action:
        console.prose(finding.next_action, "  = help: ", "bold cyan")
    for caution in finding.cautions:
        console.prose(caution, "  = avoid: ", "bold yellow")
    console.line()


def _print_evidence(console: Console, finding: Finding, report: Report, most: int) -> None:
    shown = finding.evidence[:most]
    width = max((len(str(evidence.line)) for evidence in shown), default=0)
    log = None
    for evidence in shown:
        if evidence.log != log and evidence.log < len(report.logs):
            log, file = evidence.log, report.logs[evidence.log]
            console.line(
                f"{file.path if report.last_replay else file.name}:{evidence.line}", "  --> "
            )
        root = evidence.role is Role.ROOT
        text = evidence.text.strip()
        if not root and len(text) > _LONGEST_EVIDENCE:
            text = text[:_LONGEST_EVIDENCE] + "..."
        label = f"  {evidence.line:>{width}} {_MARKS[evidence.role]} "
        console.line(text, label, "bold red" if root else "dim")


def print_fix(console: Console, number: int, fix: Fix, with_steps: bool) -> None:
    plan = fix.plan
    risk = ": ".join(filter(None, (fix.risk.value, fix.risk_reason)))
    console.prose(f"{plan.title} [{risk}]", f"fix {number}: ", "bold green")
    if not with_steps:
        return
    if plan.why:
        console.prose(plan.why, "    ")
    for caution in plan.cautions:
        console.prose(caution, "    warning: ", "bold yellow")
    print_changes(console, [c for s in plan.steps if isinstance(s, Install) for c in s.changes])
    for index, step in enumerate(plan.steps, start=1):
        console.prose(step.title, f"    {index}. ")
        for line in step_lines(step):
            console.line(f"       {line}", style="cyan")


def print_changes(console: Console, changes: Sequence[PackageChange]) -> None:
    for change in changes:
        verb = "replace" if change.before and change.after else "remove" if change.before else "add"
        versions = " -> ".join(filter(None, (change.before, change.after)))
        size = f" ({human_size(change.download_bytes)})" if change.download_bytes else ""
        console.line(f"{change.name} {versions}{size}", f"    {verb:<8}", "bold")


def print_attempt(console: Console, attempt: Attempt) -> None:
    word, style = _ENDINGS[attempt.status]
    undone = "It was rolled back." if attempt.rolled_back else ""
    reason = attempt.reason and attempt.reason.rstrip(".") + "."
    text = " ".join(filter(None, (f"{attempt.fix.plan.title}.", reason, undone)))
    console.prose(text, f"{word}: ", style)


def print_summary(console: Console, report: Report) -> None:
    """What stays in the scrollback: the verdict, the commands, the log and the way back."""
    for attempt in report.attempts:
        print_attempt(console, attempt)
    for note in filter(None, (*report.notes, report.cannot_apply)):
        console.prose(note, "note: ", "bold")
    failing = report.verdict is Verdict.FAILING
    label = f"{report.verdict.value}: "
    console.prose(_verdict(report), label, "bold red" if failing else "bold green")
    if _command_was_changed(report):
        assignments = [f"{n}={shlex.quote(v)}" for n, v in report.command_variables.items()]
        console.line("The command that got further:" if failing else "The command that worked:")
        console.line(f"    {' '.join([*assignments, shlex.join(report.command)])}", style="cyan")
    if report.variable_edits:
        _print_variables(console, report)
    if report.last_replay:
        console.line(str(report.logs[0].path), "log: ", "dim")
    if report.run_id:
        console.line(f"cudafix undo {report.run_id}", "undo: ", "dim")


def _print_variables(console: Console, report: Report) -> None:
    target = known(report.snapshot.target) if report.snapshot else None
    through_a_runner = (Manager.UV_PROJECT, Manager.POETRY)
    if target and (target.kind is EnvironmentKind.SYSTEM or target.manager in through_a_runner):
        console.prose("The variables are saved. Use `cudafix run -- CMD`, or in each shell:")
    else:
        console.prose("Activating the environment now sets the variables. For this shell:")
    console.line('    eval "$(cudafix env)"', style="cyan")
    for line in shell_lines(report.variable_edits):
        console.line(f"    # {line}", style="dim")


def _command_was_changed(report: Report) -> bool:
    kept = (attempt.fix.plan for attempt in report.attempts if attempt.status.kept)
    return any(isinstance(step, ChangeCommand) for plan in kept for step in plan.steps)


def _verdict(report: Report) -> str:
    if report.verdict is not Verdict.FAILING:
        if report.last_replay:
            return "the command passes."
        return "nothing in the log is still failing." if report.logs else "no fault was found."
    if report.rollback_incomplete:
        return "a rollback is incomplete. Run `cudafix undo` to finish it."
    if report.interrupted:
        return "interrupted."
    tried = {attempt.fix.plan.key for attempt in report.attempts}
    risks = {f.risk for f in numbered_fixes(report).values() if f.plan.key not in tried}
    if report.dry_run:
        return "this was a dry run, and nothing was changed."
    if Risk.SAFE in risks and not report.cannot_apply:
        return "`cudafix --yes` applies safe fixes and verifies them."
    if Risk.UNSAFE in risks and not report.cannot_apply:
        return "`cudafix --yes --unsafe` also applies unsafe fixes."
    return f"`cudafix explain {report.problems[0].finding.cause}` says more."
