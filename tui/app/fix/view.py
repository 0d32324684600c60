"""One fix: its review, its steps as they run with their output, and its result."""

from collections.abc import Iterator
from time import time

from textual.app import ComposeResult
from textual.containers import Container
from textual.widget import Widget

from cudafix.core.model.outcome import FixStatus
from cudafix.core.model.plan import Fix, Risk
from cudafix.tui.app.drawing.pane import TextPane, View
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import GOOD, MUTED, STRONG, WARN, strong
from cudafix.tui.app.fix.result import result_rows, verdict_of
from cudafix.tui.app.fix.steps import risk_label, step_blocks
from cudafix.tui.app.log.pane import LogPane, output_source
from cudafix.tui.app.state import State, Work
from cudafix.tui.output.steps import counted

_ABOUT = (
    "Each step with its command, or its change to a file. + is a package added, ~ replaced and "
    "- removed.\nNothing runs until you agree, one step at a time or all at once. Before a "
    "package changes, its files are backed up for undo. A fix that fails, or does not help, is "
    "rolled back."
)


class FixView(View):
    def compose(self) -> ComposeResult:
        self._summary = TextPane("Review", _ABOUT, id="summary")
        self._steps = TextPane("Steps", _ABOUT, id="steps")
        self._output = LogPane("Output")
        self._scrolled_to: tuple[Fix, int] | None = None
        yield self._summary
        yield Container(self._steps, self._output, classes="split")

    def draw(self, state: State) -> None:
        work = state.work
        if work is None:
            return
        self.set_class(bool(work.output), "-output")
        self._draw_summary(state, work)
        self._draw_steps(state, work)
        self._output.show(output_source(work.output, live=bool(state.running)))

    def first_focus(self, state: State) -> Widget:
        return self._steps

    def _draw_steps(self, state: State, work: Work) -> None:
        rehearsed = work.attempt is not None and work.attempt.status is FixStatus.DRY_RUN
        detailed = not work.started or rehearsed or (state.wide and state.tall)
        blocks = step_blocks(state, work, time(), detailed=detailed)
        self._steps.show(row for block in blocks for row in block)
        self._steps.head("Steps", (_progress(work), MUTED))
        reached = 0 if rehearsed else max(0, len(work.results) - bool(work.attempt))
        if (work.fix, reached) != self._scrolled_to:
            self._scrolled_to = work.fix, reached
            self.call_after_refresh(self._steps.scroll_to_row, sum(map(len, blocks[:reached])))

    def _draw_summary(self, state: State, work: Work) -> None:
        if work.attempt:
            heading, _, tone = verdict_of(state, work.attempt)
            self._summary.head(heading, (work.fix.plan.title, MUTED), tone)
            self._summary.show(result_rows(state, work.attempt))
        else:
            self._summary.head("Applying" if work.started else "Review", risk_label(work.fix))
            title = Row((work.fix.plan.title, STRONG))
            brief = work.started and not state.tall
            rows = [title] if brief else [title, *_reasons(work.fix)]
            if work.proven:
                rows.append(Row((work.proven.reason, GOOD), lead=("✓ ", strong(GOOD))))
            self._summary.show(rows)


def _reasons(fix: Fix) -> Iterator[Row]:
    if fix.plan.why:
        yield Row(fix.plan.why)
    if fix.risk is Risk.UNSAFE and fix.risk_reason:
        yield Row((fix.risk_reason, WARN), lead=("! ", strong(WARN)))
    for caution in fix.plan.cautions:
        yield Row((caution, WARN), lead=("! ", strong(WARN)))


def _progress(work: Work) -> str:
    count = len(work.fix.plan.steps)
    if not work.started or work.attempt:
        return counted(count, "step")
    return f"{min(count, len(work.results) + 1)} of {count}"
