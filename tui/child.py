"""cudafix as a child process, for hosts that own their signals and streams: IPython and MCP."""

import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from cudafix.core.model.errors import CudafixError

# With the current folder on the path, a `rich.py` of the user's would be imported.
_START = "import sys; sys.path[:] = filter(None, sys.path); import cudafix.__main__"


def run_for_json(
    words: Sequence[str], log: str = "", on_progress: Callable[[str], object] = lambda line: None
) -> dict[str, Any]:
    """`log` is read as `--log -`. Raises CudafixError where there is no document."""
    argv = [sys.executable, "-c", _START, "--json", *(["--log=-"] if log else []), *words]
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as document:
        given.write(log.encode(errors="replace"))
        given.seek(0)
        with subprocess.Popen(
            argv,
            stdin=given,
            stdout=document,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,  # so that an interrupt reaches it once
        ) as child:
            last_line = _follow(child, on_progress)
        document.seek(0)
        try:
            return dict(json.load(document))
        except ValueError:
            raise CudafixError(last_line.removeprefix("cudafix: ") or "no report") from None


def _follow(child: "subprocess.Popen[str]", on_progress: Callable[[str], object]) -> str:
    """After an interrupt it still waits, since the child has a fix to roll back."""
    assert child.stderr is not None
    line = ""
    while True:
        try:
            for line in child.stderr:
                on_progress(line)
            return line.strip()
        except KeyboardInterrupt:
            child.send_signal(signal.SIGINT)
