"""The JSON report. Scripts depend on it: add keys freely, and never remove or change one."""

from typing import Any

from cudafix.core.cluster.record import machine_record
from cudafix.core.model.outcome import Attempt, Problem, Report
from cudafix.core.model.plan import Fix, Install, PackageChange, Step
from cudafix.core.model.variables import shell_lines
from cudafix.tui.output.script import step_lines
from cudafix.tui.output.steps import readable_lines


def report_record(report: Report) -> dict[str, Any]:
    snapshot = report.snapshot
    probed = snapshot if snapshot and snapshot.probed else None
    replay = report.last_replay
    return {
        "node": probed.host.name if probed else None,
        "verdict": report.verdict.value,
        "findings": [_finding(problem, report) for problem in report.problems],
        "applied": [_attempt(attempt) for attempt in report.attempts],
        "machine": machine_record(probed) if probed else {},
        "command": report.command,
        "command_variables": dict(report.command_variables),
        "exit_status": replay.status if replay else None,
        "timed_out": bool(replay and replay.timed_out),
        "logs": [str(log.path) if replay else log.name for log in report.logs],
        "shell_lines": shell_lines(report.variable_edits),
        "run": report.run_id or None,
        "dry_run": report.dry_run,
        "cannot_apply": report.cannot_apply or None,
        "notes": report.notes,
        "prebuilt_wheel_fits": report.prebuilt_wheel_fits,
    }


def fix_record(fix: Fix) -> dict[str, Any]:
    plan = fix.plan
    installs = [step for step in plan.steps if isinstance(step, Install)]
    return {
        "id": plan.id,
        "title": plan.title,
        "risk": fix.risk.value,
        "risk_reason": fix.risk_reason,
        "why": plan.why,
        "cautions": plan.cautions,
        "changes": [_change(change) for step in installs for change in step.changes],
        "steps": [_step(step) for step in plan.steps],
    }


def _finding(problem: Problem, report: Report) -> dict[str, Any]:
    finding = problem.finding
    names = dict(enumerate(log.name for log in report.logs))
    return {
        "cause": finding.cause,
        "title": finding.title,
        "resolved": finding.resolved,
        "evidence": [
            {
                "line": e.line,
                "text": e.text,
                "role": e.role.value,
                "log": names.get(e.log),
                "cell": e.cell,
            }
            for e in finding.evidence
        ],
        "fixes": [fix_record(fix) for fix in problem.fixes],
        "explanation": finding.explanation,
        "next_action": finding.next_action,
        "cautions": finding.cautions,
        "confirmation": finding.confirmation.value,
        "guessed": finding.guessed,
        "repeats": finding.repeats,
        "details": dict(finding.details),
        "declined": problem.declined,
    }


def _attempt(attempt: Attempt) -> dict[str, Any]:
    record = fix_record(attempt.fix)
    for step, result in zip(record["steps"], attempt.steps, strict=False):
        step["status"] = result.status.value
        step["seconds"] = round(result.seconds, 1)
        step["reason"] = result.reason
        step["output"] = str(result.output) if result.output else None
    return {
        **record,
        "changes": [_change(change) for result in attempt.steps for change in result.changes],
        "cause": attempt.cause,
        "status": attempt.status.value,
        "kept": attempt.status.kept,
        "rolled_back": attempt.rolled_back,
        "reason": attempt.reason,
    }


def _step(step: Step) -> dict[str, Any]:
    return {
        "title": step.title,
        "command": getattr(step, "argv", ()),
        "shell": step_lines(step),
        "shown": readable_lines(step),
    }


def _change(change: PackageChange) -> dict[str, Any]:
    return {
        "name": change.name,
        "before": change.before or None,
        "after": change.after or None,
        "download_bytes": change.download_bytes or None,
    }
