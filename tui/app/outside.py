"""What the app hands to the user's other tools: the clipboard, a pager and an editor."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from cudafix.core.diagnosis.checks.chain import stack_chain
from cudafix.tui.app.display import Display
from cudafix.tui.app.drawing.text import safe
from cudafix.tui.app.fix.result import aftercare_lines
from cudafix.tui.app.state import State, Tab
from cudafix.tui.output.script import step_lines

_FRAME = re.compile(r'File "([^"<][^"]*)", line (\d+)')
_NOT_THE_USERS = re.compile(r"/(?:site|dist)-packages/|/lib/python3")
_TAKES_LINE = re.compile(r"\b(?:less|more|most|n?vim?|nano|emacs\w*|micro|kak|hx|joe)\b")
_LONGEST_TRACEBACK = 500


def page_log(screen: Display) -> None:
    pane = screen.stage.log_pane
    if pane and pane.lines.index is not None:
        pager = os.environ.get("PAGER") or "less -R"
        _open(screen, pager, pane.lines.index.path, pane.lines.painter.current)


def edit_own_code(screen: Display) -> None:
    pane, cwd = screen.stage.log_pane, screen.state.request.cwd
    index, line = (pane.lines.index, pane.lines.painter.current) if pane else (None, 0)
    above = map(index.line, range(line, max(0, line - _LONGEST_TRACEBACK), -1)) if index else ()
    if frame := own_frame(above, cwd):
        _open(screen, os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi", *frame)
    else:
        screen.tell("This error's traceback names no file of yours on this machine.")


def own_frame(lines_upwards: Iterable[str], cwd: Path) -> tuple[Path, int] | None:
    """The innermost frame outside the installed packages."""
    for line in lines_upwards:
        frame = _FRAME.search(line)
        if frame and not _NOT_THE_USERS.search(frame[1]) and os.path.isfile(cwd / frame[1]):
            return cwd / frame[1], int(frame[2])
        if "Traceback (most recent call last)" in line:
            break
    return None


def _open(screen: Display, program: str, path: Path, line: int) -> None:
    """`program` is a shell line, as git takes it. The path is an argument, and never part of it."""
    at_line = [f"+{line}"] if line and _TAKES_LINE.search(program) else []
    with screen.app.suspend():
        status = subprocess.call(["sh", "-c", f'{program} "$@"', "sh", *at_line, path])
    if status:
        screen.tell(f"`{program}` ended with status {status}.", warning=True)


def what_to_copy(state: State, log_line: str) -> tuple[str, str]:
    """Its name, and its text."""
    name, lines = _chosen(state, log_line)
    return name, safe("\n".join(lines))


def _chosen(state: State, log_line: str) -> tuple[str, list[str]]:
    if state.tab is Tab.MACHINE and state.snapshot:
        return "the stack", [f"{link.name}: {link.value}" for link in stack_chain(state.snapshot)]
    if state.tab is Tab.CAUSE:
        attempt = state.work.attempt if state.work else None
        fixed = attempt.status.kept if attempt else not state.problem
        if fixed and state.report and not state.fixing:
            return "the lines for your shell", aftercare_lines(state.report)
        if fix := state.work.fix if state.work else state.fix:
            return "the commands", [line for step in fix.plan.steps for line in step_lines(step)]
    return "the marked line", [log_line]
