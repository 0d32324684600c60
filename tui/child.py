"""cudafix as a child process, for hosts that own their signals and streams: IPython and MCP."""

import io
import json
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

import sh

from cudafix.core.model.errors import CudafixError

# With the current folder on the path, a `rich.py` of the user's would be imported.
_START = "import sys; sys.path[:] = filter(None, sys.path); import cudafix.__main__"


def run_for_json(
    words: Sequence[str], log: str = "", on_progress: Callable[[str], object] = lambda line: None
) -> dict[str, Any]:
    """`log` is read as `--log -`. Raises CudafixError where there is no document."""
    document = io.BytesIO()
    child: Any = sh.Command(sys.executable)(
        ["-c", _START, "--json", *(["--log=-"] if log else []), *words],
        _in=io.BytesIO(log.encode(errors="replace")),
        _out=document,
        _tty_out=False,
        _iter="err",
        _decode_errors="replace",
        _ok_code=[*range(-signal.NSIG, 256)],
        _new_session=True,  # so that an interrupt reaches it once
    )
    last_line = _follow(child, on_progress)
    try:
        return dict(json.loads(document.getvalue()))
    except ValueError:
        raise CudafixError(last_line.removeprefix("cudafix: ") or "no report") from None


def _follow(child: Any, on_progress: Callable[[str], object]) -> str:
    """After an interrupt it still waits, since the child has a fix to roll back."""
    line = ""
    while True:
        try:
            for line in child:
                on_progress(line)
            return line.strip()
        except KeyboardInterrupt:
            child.signal(signal.SIGINT)
