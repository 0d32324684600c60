"""A report in plain lines, shaped like a compiler's error."""

import shlex
from collections.abc import Sequence

from cudafix.core.model.finding import Confirmation, Finding, Role
from cudafix.core.model.outcome import Attempt, FixStatus, Report, Verdict
from cudafix.core.model.plan import ChangeCommand, Fix, Install, PackageChange, Risk, Step
from cudafix.core.model.units import human_size
from cudafix.core.model.variables import VariableEdit, shell_lines
from cudafix.tui.output.console import Console
from cudafix.tui.output.plain_machine import print_inventory, print_stack
from cudafix.tui.output.steps import (
    changed_command,
    changes_made,
    command_line,
    download_size,
    readable_lines,
    shell_hint,
)

_MARKS = {Role.ROOT: ">", Role.CONSEQUENCE: "|", Role.HARMLESS: "~"}
_CONFIRMATIONS = {
    Confirmation.CONFIRMED: "This machine confirms it.",
    Confirmation.CONTRADICTED: "This machine does not show it now.",
}
_ENDINGS = {
    FixStatus.FIXED: ("applied", "bold green"),
    FixStatus.PROGRESS: ("applied", "bold green"),
    FixStatus.UNVERIFIED: ("applied, not proven", "bold yellow"),
    FixStatus.DID_NOT_HELP: ("did not help", "bold yellow"),
    FixStatus.FAILED: ("failed", "bold red"),
    FixStatus.CANCELLED: ("cancelled", "bold yellow"),
    FixStatus.DRY_RUN: ("dry run", "bold"),
}
_VERDICT_STYLES = {Verdict.FAILING: "bold red", Verdict.WORKAROUND: "bold yellow"}
_DIFF_STYLES = {"+": "green", "-": "red"}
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
        fixes = [fix for fix in problem.fixes if fix.plan.key not in tried]
        # Beside a fix that cudafix can apply, others' steps would push the cause off the screen.
        by_hand = report.cannot_apply or all(fix.risk is Risk.MANUAL for fix in fixes)
        for rank, fix in enumerate(fixes):
            if number := numbers.pop(fix.plan.key, 0):
                is_manual = fix.risk is Risk.MANUAL
                in_full = report.dry_run or (is_manual and by_hand) or (with_advice and not rank)
                print_fix(console, number, fix, with_steps=bool(in_full))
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
    places = [f"cell {each.cell}" if each.cell else str(each.line) for each in shown]
    width = max(map(len, places), default=0)
    log = None
    for evidence, place in zip(shown, places, strict=True):
        if evidence.log != log and evidence.log < len(report.logs):
            log, file = evidence.log, report.logs[evidence.log]
            name = file.path if report.last_replay else file.name
            console.line(f"{name}, {place}" if evidence.cell else f"{name}:{place}", "  --> ")
        root = evidence.role is Role.ROOT
        text = evidence.text.strip()
        if not root and len(text) > _LONGEST_EVIDENCE:
            text = text[:_LONGEST_EVIDENCE] + "..."
        label = f"  {place:>{width}} {_MARKS[evidence.role]} "
        console.line(text, label, "bold red" if root else "dim")


def print_fix(console: Console, number: int, fix: Fix, with_steps: bool) -> None:
    plan = fix.plan
    reason = fix.risk_reason if fix.risk is Risk.UNSAFE else ""
    risk = ": ".join(filter(None, (fix.risk.value, reason)))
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
        print_step(console, step, indent=7)
    if size := download_size(plan):
        console.line(f"    It downloads about {human_size(size)}.")


def print_step(console: Console, step: Step, indent: int) -> None:
    for line in readable_lines(step):
        console.line(" " * indent + line, style=_DIFF_STYLES.get(line[:1], "cyan"))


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
    """What stays in the scrollback: every change, the verdict, the log and the way back."""
    for attempt in report.attempts:
        print_attempt(console, attempt)
        if attempt.status.kept:
            _print_changes_made(console, attempt)
    for note in filter(None, (*report.notes, report.cannot_apply)):
        console.prose(note, "note: ", "bold")
    # Not wrapped, so that a command in it can be copied whole.
    style = _VERDICT_STYLES.get(report.verdict, "bold green")
    console.line(verdict_sentence(report), f"{report.verdict.value}: ", style)
    if command := changed_command(report):
        failing = report.verdict is Verdict.FAILING
        console.line("The command that got further:" if failing else "The command that worked:")
        console.line(f"    {command}", style="cyan")
    if hint := shell_hint(report):
        console.line("A shell that is already open gets the new variables with:")
        console.line(f"    {hint}", style="cyan")
    if report.last_replay and report.logs:
        console.line(str(report.logs[0].path), "log: ", "dim")
    if report.run_id:
        console.line(f"cudafix undo {report.run_id}", "undo: ", "dim")


def _print_changes_made(console: Console, attempt: Attempt) -> None:
    for change in changes_made(attempt):
        if isinstance(change, PackageChange):
            print_changes(console, [change])
        else:
            for line in shell_lines([change]) if isinstance(change, VariableEdit) else [change]:
                console.line(f"    {line}")


def verdict_sentence(report: Report) -> str:
    if report.verdict is Verdict.WORKAROUND:
        return "the command still fails as you typed it, and passes as it is shown below."
    if report.verdict is not Verdict.FAILING:
        return _good_news(report)
    if report.rollback_incomplete:
        return f"a rollback is incomplete. `cudafix undo {report.run_id}` finishes it."
    if report.interrupted:
        return "interrupted."
    dry_run = "this was a dry run, and nothing was changed. " if report.dry_run else ""
    return dry_run + _next_command(report)


def _good_news(report: Report) -> str:
    if replay := report.last_replay:
        stopped = replay.timed_out or replay.cancelled
        return (
            "the command ran without failing until it was stopped."
            if stopped
            else "the command passes."
        )
    if report.verdict is Verdict.FIXED:
        return "the fault is gone."
    return "nothing in the log is still failing." if report.logs else "no fault was found."


def _next_command(report: Report) -> str:
    still_open = [problem for problem in report.problems if not problem.finding.resolved]
    for problem in still_open:
        # A second run would no longer see the stack as it was before that install.
        if problem.finding.cause == "install-breaks-stack" and report.run_id:
            steps = (step for fix in problem.fixes for step in fix.plan.steps)
            better = next((step for step in steps if isinstance(step, ChangeCommand)), None)
            line = command_line(better.argv, better.variables) if better else ""
            then = f", and then `{line}` keeps the stack" if line else ""
            return f"`cudafix undo {report.run_id}` reverses the install{then}."
    tried = {attempt.fix.plan.key for attempt in report.attempts}
    risks = {f.risk for f in numbered_fixes(report).values() if f.plan.key not in tried}
    for risk, flags in ((Risk.SAFE, ("--yes",)), (Risk.UNSAFE, ("--yes", "--unsafe"))):
        if risk in risks and not report.cannot_apply:
            again = shlex.join(("cudafix", *flags, *report.arguments))
            return f"`{again}` applies the {risk.value} fix and proves it."
    if not still_open:
        return "nothing is proven."
    return f"`cudafix explain {still_open[0].finding.cause}` says more."
