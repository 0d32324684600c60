"""The loop's events as lines on standard error, with commands' output as it comes."""

import shlex
import time

from cudafix.core.model.events import (
    ChangesResolved,
    Event,
    FixEnded,
    FixStarted,
    Notice,
    Progress,
    ReplayEnded,
    ReplayStarted,
    Reported,
    StepEnded,
    StepStarted,
)
from cudafix.core.model.outcome import CommandResult, Report, StepResult, StepStatus
from cudafix.core.model.plan import Fix
from cudafix.tui.output.console import Console
from cudafix.tui.output.output_tail import OutputTail
from cudafix.tui.output.plain_report import print_attempt, print_changes, print_finding
from cudafix.tui.output.script import step_lines

_SECONDS_BETWEEN_SIGNS_OF_LIFE = 60


class PlainProgress:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.report: Report | None = None
        self.fix: Fix | None = None  # under way
        self.any_fix_started = False
        self._tail: OutputTail | None = None
        self._started = self._last_output = 0.0
        self._tenths = -1

    @property
    def command_running(self) -> bool:
        return self._tail is not None

    def show(self, event: Event) -> None:
        console = self.console
        match event:
            case ReplayStarted(argv, output, started, verifying):
                console.line(shlex.join(argv), "verify $ " if verifying else "$ ", "bold")
                self._follow(OutputTail(output), started)
            case ReplayEnded(result):
                self._stop_following()
                console.line(_ending(result), style="dim")
            case Reported(report):
                self.report = report
            case FixStarted(cause, fix):
                self._start_fix(cause, fix)
            case ChangesResolved(_, changes):
                print_changes(console, changes)
            case StepStarted(index, output, started):
                self.announce_step(index)
                self._follow(OutputTail(output), started)
            case StepEnded(_, result):
                self._stop_following()
                console.line(_step_ending(result), style="dim")
            case FixEnded(attempt):
                self._stop_following()
                self.fix = None
                print_attempt(console, attempt)
            case Notice(text, warning):
                console.prose(
                    text, *(("warning: ", "bold yellow") if warning else ("note: ", "dim"))
                )
            case Progress():
                self._show_progress(event)

    def announce_step(self, index: int) -> None:
        if not self.fix:
            return
        steps = self.fix.plan.steps
        self.console.line(steps[index].title, f"step {index + 1} of {len(steps)}: ", "bold")
        for line in step_lines(steps[index]):
            self.console.line(f"    {line}", style="cyan")

    def pump(self) -> bool:
        """Pass on new output. True while there is more to pass on at once."""
        if not self._tail:
            return False
        now = time.time()
        if lines := self._tail.lines():
            self.console.line(lines[:-1])
            self._last_output = now
        if self.console.can_redraw:
            waiting = (
                f"[running, {now - self._started:.0f} s]" if now - self._last_output > 3 else ""
            )
            self.console.status(self._tail.unfinished or waiting)
        elif self._tail.unfinished and now - self._last_output > 2:
            self._flush_unfinished()
        elif now - self._last_output > _SECONDS_BETWEEN_SIGNS_OF_LIFE:
            self.console.line(f"[still running, {now - self._started:.0f} s]")
            self._last_output = now
        return self._tail.behind

    def _start_fix(self, cause: str, fix: Fix) -> None:
        self.fix, self.any_fix_started = fix, True
        self.console.line()
        if self.report:
            for problem in self.report.problems:
                if fix in problem.fixes and not problem.finding.resolved:
                    print_finding(self.console, problem.finding, self.report, brief=True)
                    break
        self.console.prose(fix.plan.title, f"applying [{fix.risk.value}]: ", "bold green")
        for caution in fix.plan.cautions:
            self.console.prose(caution, "warning: ", "bold yellow")

    def _follow(self, tail: OutputTail, started: float) -> None:
        self._tail, self._started, self._last_output = tail, started, time.time()

    def _stop_following(self) -> None:
        while self.pump():
            pass
        self._flush_unfinished()
        self._tail = None

    def _flush_unfinished(self) -> None:
        if self._tail and self._tail.unfinished:
            self.console.line(self._tail.unfinished)
            self._tail.unfinished = ""
            self._last_output = time.time()

    def _show_progress(self, progress: Progress) -> None:
        tenths = 10 * progress.done // progress.total if progress.total else 0
        text = f"{progress.label} {10 * tenths}%" if tenths else progress.label
        if self.console.can_redraw:
            self.console.status(text)
        elif tenths != self._tenths:
            self.console.line(text)
        self._tenths = tenths


def _ending(result: CommandResult) -> str:
    if result.timed_out or result.cancelled:
        return f"[{'stopped' if result.timed_out else 'cancelled'} after {result.seconds:.0f} s]"
    how = f"exit {result.status}" if result.status >= 0 else f"signal {-result.status}"
    return f"[{how} after {result.seconds:.1f} s]"


def _step_ending(result: StepResult) -> str:
    if result.status is StepStatus.DONE:
        return f"[done in {result.seconds:.1f} s]"
    return f"[{': '.join(filter(None, (result.status.value.replace('-', ' '), result.reason)))}]"
