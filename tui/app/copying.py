"""What the copy key takes from each view."""

from cudafix.core.machine.chain import stack_chain
from cudafix.tui.app.drawing.text import safe
from cudafix.tui.app.fix.result import aftercare_lines
from cudafix.tui.app.state import State, Tab
from cudafix.tui.output.script import step_lines


def what_to_copy(state: State, log_line: str) -> tuple[str, str]:
    """Its name, and its text."""
    name, lines = _chosen(state, log_line)
    return name, safe("\n".join(lines))


def _chosen(state: State, log_line: str) -> tuple[str, list[str]]:
    if state.tab is Tab.MACHINE and state.snapshot:
        return "the stack", [f"{link.name}: {link.value}" for link in stack_chain(state.snapshot)]
    if state.tab is Tab.CAUSE:
        attempt = state.work.attempt if state.work else None
        mended = attempt.status.kept if attempt else not state.problem
        if mended and state.report and not state.fixing:
            return "the lines for your shell", aftercare_lines(state.report)
        if fix := state.work.fix if state.work else state.fix:
            return "the commands", [line for step in fix.plan.steps for line in step_lines(step)]
    return "the marked line", [log_line]
