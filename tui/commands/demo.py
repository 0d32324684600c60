"""`cudafix demo`: a real repair that leaves nothing behind."""

import os
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from cudafix.core.session.demo import stage_demo
from cudafix.tui.commands.repair import repair
from cudafix.tui.output.console import Console


def demo(options: Namespace) -> int:
    console = Console(sys.stderr)
    with tempfile.TemporaryDirectory(prefix="cudafix-demo-", ignore_cleanup_errors=True) as name:
        staged = stage_demo(Path(name), console.line)
        for variable in ("CONDA_PREFIX", "GITHUB_ACTIONS"):
            os.environ.pop(variable, None)
        os.environ.update(
            staged.activation, XDG_STATE_HOME=f"{name}/state", XDG_CACHE_HOME=f"{name}/cache"
        )
        os.chdir(name)
        options.command, options.python, options.log = staged.command, None, None
        options.throwaway = True
        status = repair(options)
    console.prose(
        "The demo's environment and history are gone again. "
        "For a failure of your own: cudafix -- COMMAND",
        "note: ",
    )
    return status
