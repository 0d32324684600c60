"""The command that has just failed in the user's shell, as the hook of `cudafix init` tells it."""

import os
import re
import signal
from argparse import Namespace
from functools import cache
from pathlib import Path

from cudafix.core.model.errors import BadInput
from cudafix.tui.command_line import as_command, split_line

# Commands that a GPU stack can make fail. A failed `ls` is not worth a diagnosis.
GPU_COMMAND = re.compile(
    r"""(?:\w+=\S*\s+)*(?:\S*/)?(?:
        python[\d.]*\s | (?:pip[\d.]*|conda|mamba|micromamba)\ (?:install|wheel|run)\s
      | (?:uv|poetry|pixi)\ (?:run|sync|add|install|pip\ install)\b
      | (?:torchrun|accelerate|deepspeed|vllm|srun|mpirun|pytest|nvcc|cmake|make|ninja)\b
      | [\w.-]+\.(?:py|sh)(?:\s|$) | (?:ba)?sh\ \S+\.sh
    )""",
    re.VERBOSE,
)
_NO_FAILURE = ("", "0", str(128 + signal.SIGINT), str(128 + signal.SIGTSTP))
_OWN_COMMAND = re.compile(r"(?:^|[\s/;&|])cudafix(?:\s|$)")
_SCROLLBACK_LINES = 10_000
_TMUX_SECONDS = 3
_KEPT_PASTES = 10


@cache
def failed_command() -> str:
    """The first call takes it out of the environment, which every replay inherits."""
    status, _, line = os.environ.pop("CUDAFIX_LAST", "").partition(" ")
    return "" if status in _NO_FAILURE or _OWN_COMMAND.search(line) else line.strip()


def take_up_from_pane(options: Namespace) -> None:
    """In tmux its output is still there, so the command need run only to prove a fix."""
    line, pane = failed_command(), os.environ.get("TMUX_PANE")
    named = options.subcommand or options.command or options.log
    if named or options.yes or options.json or not (pane and GPU_COMMAND.match(line)):
        return
    from cudafix.core.system.process import capture

    argv = ["tmux", "capture-pane", "-p", "-J", "-t", pane, "-S", f"-{_SCROLLBACK_LINES}"]
    if output := output_of(line, capture(argv, os.environ, _TMUX_SECONDS).stdout):
        options.command = as_command(split_line(line))
        options.log = [str(save_paste(output, "pane-"))]


def output_of(command: str, screen: str) -> str:
    """The lines between the prompt that holds `command` and the one that started cudafix."""
    lines = [line.rstrip() for line in screen.rstrip().split("\n")[:-1]]
    # A prompt ends in a space, and zsh may put more of it at the right edge.
    typed = re.compile(rf"[^\w\s:] {re.escape(command)}(?:$|   )")
    start = next((n for n in reversed(range(len(lines))) if typed.search(lines[n])), len(lines))
    return "\n".join(lines[start + 1 :]).strip("\n")


def save_paste(text: str, prefix: str = "paste-") -> Path:
    """Text from the terminal becomes a file, which a detached loop can read."""
    import tempfile

    from cudafix.core.system.folders import make_private, state_folder

    try:
        folder = make_private(state_folder() / "pasted")
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-_KEPT_PASTES]:
            old.unlink()
        descriptor, name = tempfile.mkstemp(".log", prefix, folder)
        with open(descriptor, "wb") as log:
            log.writelines(line + b"\n" for line in text.encode(errors="replace").splitlines())
    except OSError as error:
        raise BadInput(f"the output could not be saved: {error.strerror}") from error
    return Path(name)
