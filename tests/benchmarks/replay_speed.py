"""How fast a replay's output passes, against `cat` from a bare pseudo-terminal."""

import argparse
import os
import pty
import statistics
import subprocess
import sys
import tempfile
import time
import tty
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from lab.user import CUDAFIX  # noqa: E402

TARGET_MEGABYTES_A_SECOND = 100
LINE = "step 100/9000 loss 0.123 lr 1e-4 grad_norm 0.98 tokens/s 41234"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    size = options.megabytes
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [measure(folder, size) for _ in range(options.runs)]
    bare, felt, whole = (size / statistics.median(column) for column in zip(*rows, strict=True))
    print(f"a bare pseudo-terminal, copied to a file: {bare:.0f} MB/s")
    print(f"under cudafix, as the command feels it:   {felt:.0f} MB/s ({felt / bare:.2f} of bare)")
    print(f"with the echo and the diagnosis:          {whole:.0f} MB/s")
    return 0 if felt >= min(TARGET_MEGABYTES_A_SECOND, 0.8 * bare) else 1


def measure(folder, size):
    """Seconds: with no cudafix, for the command itself under it, and until the verdict."""
    printing = f"yes '{LINE}' | head -c {size}000000"
    bare = copy_through_a_terminal(printing, folder / "bare.log")
    script = f"date +%s.%N > times; {printing}; date +%s.%N >> times"
    variables = {**os.environ, "XDG_STATE_HOME": str(folder / "state")}
    times = []
    for command in ("true", script):
        started = time.perf_counter()
        subprocess.run(
            [CUDAFIX, "--json", "--", "sh", "-c", command],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=True,
        )
        times.append(time.perf_counter() - started)
    first, last = map(float, (folder / "times").read_text().split())
    return bare, last - first, times[1] - times[0]


def copy_through_a_terminal(command, log):
    terminal, far_end = pty.openpty()
    tty.setraw(far_end)
    started = time.perf_counter()
    with subprocess.Popen(["sh", "-c", command], stdout=far_end), open(log, "wb") as file:
        os.close(far_end)
        subprocess.run(["cat"], stdin=terminal, stdout=file, stderr=subprocess.DEVNULL)
    os.close(terminal)
    return time.perf_counter() - started


if __name__ == "__main__":
    sys.exit(main())
