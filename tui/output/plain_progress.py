"""The loop's events as lines on standard error, with commands' output as it comes."""

import codecs
import shlex
import time
from pathlib import Path

from cudafix.core.model.events import (
    ChangesResolved,
    Event,
    FixEnded,
    FixProven,
    FixStarted,
    Notice,
    Progress,
    ReplayEnded,
    ReplayStarted,
    Reported,
    Spotted,
    StepEnded,
    StepStarted,
)
from cudafix.core.model.experiment import CandidateStatus, Searching
from cudafix.core.model.outcome import CommandResult, FixStatus, Report, StepResult, StepStatus
from cudafix.core.model.plan import Fix
from cudafix.core.model.units import human_size
from cudafix.tui.output.console import Console
from cudafix.tui.output.plain_report import print_attempt, print_changes, print_finding, print_step
from cudafix.tui.output.steps import (
    CANDIDATE_WORDS,
    NOTHING_CHANGES,
    download_size,
    progress_count,
    round_duration,
)

_SECONDS_BETWEEN_SIGNS_OF_LIFE = 60
_SECONDS_BETWEEN_COUNTS = 2
_RUNS_AGAIN = "The command runs for real, side effects and all, and runs again after a fix."
_BLOCK = 1 << 20
_LONGEST_LINE = 1 << 16


class OutputTail:
    """Follows a file in whole lines, since half a secret or escape cannot be recognised."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.unfinished = ""  # a prompt, or a progress bar
        self.behind = False

    def lines(self) -> str:
        """Those completed since the last call, each with its line feed."""
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                block = file.read(_BLOCK)
        except FileNotFoundError:
            block = b""
        self._offset += len(block)
        self.behind = len(block) == _BLOCK
        text = self.unfinished + self._decoder.decode(block)
        whole, newline, self.unfinished = text.rpartition("\n")
        if len(self.unfinished) > _LONGEST_LINE:
            cut = max(text.rfind(" "), text.rfind("\r"), len(text) - 1000) + 1
            self.unfinished = text[cut:]
            return text[:cut] + "\n"
        return whole + newline


class PlainProgress:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.report: Report | None = None
        self.fix: Fix | None = None  # under way
        self.any_fix_started = False
        self.proving = False  # its replay runs, and has not proven it yet
        self._tail: OutputTail | None = None
        self._search: Searching | None = None
        self._has_replayed = False
        self._started = self._last_output = 0.0
        self._count = ""  # the last Progress, until there is other news
        self._last_counted = ("", 0.0)

    @property
    def command_running(self) -> bool:
        return self._tail is not None

    def show(self, event: Event) -> None:
        console, self._count = self.console, ""
        match event:
            case ReplayStarted(argv, output, started, verifying):
                if not self._has_replayed and not verifying:
                    console.prose(_RUNS_AGAIN, "note: ", "dim")
                self._has_replayed = True
                console.line(shlex.join(argv), "verify $ " if verifying else "$ ", "bold")
                self.proving = verifying
                self._follow(OutputTail(output), started)
            case Spotted(finding):
                self._catch_up()
                where = "in the output so far" if finding.evidence else "on this machine"
                text = f"{finding.title} (found {where})"
                console.prose(text, f"warning[{finding.cause}]: ", "bold yellow")
            case FixProven(reason):
                self.fix, self.proving = None, False
                text = f"{reason.rstrip('.')}. The fix stays, even if you stop the command."
                console.prose(text, "proven: ", "bold green")
            case ReplayEnded(result):
                self.proving = False
                self._stop_following()
                console.line(_ending(result), style="dim")
            case Searching():
                self._show_search(event)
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
                if attempt.status is not FixStatus.FIXED:  # the summary follows at once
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
        print_step(self.console, steps[index], indent=4)

    def pump(self) -> bool:
        """Pass on new output. True while there is more to pass on at once."""
        if not self._tail:
            return False
        now = time.time()
        if lines := self._tail.lines():
            self.console.relay(lines)
            self._last_output, self._count = now, ""
        if self.console.can_redraw:
            quiet = now - self._last_output > 1
            waiting = self._count or (f"[running, {now - self._started:.0f} s]" if quiet else "")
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
        if size := download_size(fix.plan):
            self.console.line(f"It downloads about {human_size(size)}.", "note: ", "dim")

    def _follow(self, tail: OutputTail, started: float) -> None:
        self._tail, self._started, self._last_output = tail, started, time.time()

    def _catch_up(self) -> None:
        while self.pump():
            pass

    def _stop_following(self) -> None:
        self._catch_up()
        self._flush_unfinished()
        self._tail = None

    def _flush_unfinished(self) -> None:
        if self._tail and self._tail.unfinished:
            self.console.line(self._tail.unfinished)
            self._tail.unfinished = ""
            self._last_output = time.time()

    def _show_search(self, search: Searching) -> None:
        """Each event holds the whole search, of which only the news is printed."""
        console, before = self.console, self._search
        self._search = None if search.ended else search
        if not before:
            limit = f", for at most {round_duration(search.budget)}" if search.budget else ""
            console.line()
            console.prose(f"{search.title}{limit}", style="bold")
            console.prose(NOTHING_CHANGES, "  ", "dim")
        if search.need and not (before and before.need == search.need):
            console.prose(search.need, "  ")
        trying = ""
        for each in search.candidates:
            if each.status is CandidateStatus.TRYING:
                trying = f"trying {each.change}"
            elif not (before and each in before.candidates):
                style = "bold green" if each.status is CandidateStatus.WORKS else "dim"
                text = ": ".join(filter(None, (each.change, each.note)))
                console.prose(text, f"  {CANDIDATE_WORDS[each.status] + ':':<14}", style)
        console.status("" if search.ended else f"  {trying or search.activity}")

    def _show_progress(self, progress: Progress) -> None:
        self._count = f"{progress.label}  {progress_count(progress)}".rstrip()
        label, printed = self._last_counted
        if self.console.can_redraw:
            self.console.status(self._count)
        elif progress.label != label or time.time() - printed > _SECONDS_BETWEEN_COUNTS:
            self.console.line(self._count)
            self._last_counted = progress.label, time.time()


def _ending(result: CommandResult) -> str:
    if result.timed_out or result.cancelled:
        return f"[{'stopped' if result.timed_out else 'cancelled'} after {result.seconds:.0f} s]"
    how = f"exit {result.status}" if result.status >= 0 else f"signal {-result.status}"
    return f"[{how} after {result.seconds:.1f} s]"


def _step_ending(result: StepResult) -> str:
    if result.status is StepStatus.DONE:
        return f"[done in {result.seconds:.1f} s]"
    return f"[{': '.join(filter(None, (result.status.value.replace('-', ' '), result.reason)))}]"
