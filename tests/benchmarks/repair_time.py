"""Times `cudafix --yes` against a person who knows the answer, and counts their file operations.

    python tests/benchmarks/repair_time.py [--rounds N] [pip|uv ...]

The fault is a torchvision that is too old for a real torch. The person runs the command, installs
the right release, and runs it again. Each try has a fresh clone, and both have warm package caches.
File operations are the system calls that name a path, counted by strace in a run of their own.
"""

import argparse
import os
import shlex
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from lab.environments import UV, clone  # noqa: E402
from lab.user import CUDAFIX  # noqa: E402

COMMAND = "python -c 'import torchvision'"
INSTALL = {"pip": "python -m pip install", "uv": f"{shlex.quote(str(UV))} pip install"}
WRONG, RIGHT = "torchvision==0.28.0", "torchvision==0.29.1"


def attempt(tool, script, launcher=()):
    """The seconds that `script` takes to repair a freshly broken environment."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        environment = clone("cuda13", folder / "env", tool)
        variables = {"XDG_STATE_HOME": str(folder / "state"), "PATH": _path_with_uv(tool)}

        def shell(line, launcher=()):
            return environment.new_shell(line, cwd=folder, variables=variables, launcher=launcher)

        assert shell(f"{INSTALL[tool]} --no-deps {WRONG} && ! {COMMAND}").returncode == 0
        os.sync()
        began = time.monotonic()
        done = shell(script, launcher)
        seconds = time.monotonic() - began
        assert done.returncode == 0 == shell(COMMAND).returncode, done.stdout + done.stderr
        return seconds


def file_operations(tool, script):
    with tempfile.NamedTemporaryFile("r") as summary:
        tracing = ("--seccomp-bpf", "-f", "-e", "trace=%file", "-c", "-o", summary.name)
        attempt(tool, script, ("strace", *tracing))
        return int(summary.read().splitlines()[-1].split()[3])


def _path_with_uv(tool):
    return os.pathsep.join([os.environ["PATH"], *([str(UV.parent)] if tool == "uv" else [])])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tools", nargs="*", default=list(INSTALL))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for tool in options.tools:
        person = f"{COMMAND}; {INSTALL[tool]} {RIGHT} && {COMMAND}"
        scripts = (person, f"{shlex.quote(CUDAFIX)} --yes -- {COMMAND}")
        attempt(tool, person)
        rounds = [[attempt(tool, script) for script in scripts] for _ in range(options.rounds)]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        print(f"{tool}: {ours:.1f} s against {theirs:.1f} s, {ours / theirs:.2f} times", flush=True)
        if shutil.which("strace"):
            theirs, ours = (file_operations(tool, script) for script in scripts)
            print(f"{tool}: {ours:,} file operations against {theirs:,}, {ours / theirs:.2f} times")


if __name__ == "__main__":
    main()
