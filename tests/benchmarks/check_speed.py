"""`cudafix check` against `python -m torch.utils.collect_env`, whole process, on a real torch."""

import argparse
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from lab.environments import clone  # noqa: E402
from lab.nvml import gpu_variables  # noqa: E402
from repairs.harness import CUDAFIX  # noqa: E402

TARGET_RATIO = 8
MANY_PACKAGES = 400


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        environment = clone("cuda13", folder / "venv")
        ratios = [compare(environment, folder, runs)]
        add_packages(environment.site_packages)
        ratios.append(compare(environment, folder, runs))
    return 0 if min(ratios) >= TARGET_RATIO else 1


def add_packages(site):
    """The real packages' records again under new names, so that each is as long as a real one."""
    records = sorted(site.glob("*.dist-info"))
    models = cycle(each for each in records if not each.name.startswith(("nvidia", "torch")))
    for number in range(MANY_PACKAGES - len(records)):
        copy = shutil.copytree(next(models), site / f"filler{number}-1.0.dist-info")
        headers = f"Name: filler{number}" + ("\nRequires-Dist: torch" if number % 5 == 0 else "")
        text = (copy / "METADATA").read_text(encoding="utf-8")
        (copy / "METADATA").write_text(re.sub("Name: .*", headers, text, count=1), encoding="utf-8")


def compare(environment, folder, runs):
    shared = {**os.environ, **gpu_variables()}
    # An installed cudafix has bytecode, as torch has; a checkout may not.
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    check = [CUDAFIX, "check", "--plain", "--python", environment.python]
    collect_env = [environment.python, "-m", "torch.utils.collect_env"]
    pairs = []
    for _ in range(1 + runs):
        empty = tempfile.mkdtemp(dir=folder)
        nothing_kept = {"XDG_STATE_HOME": empty, "XDG_CACHE_HOME": empty}
        pairs.append((timed(check, shared | compiled | nothing_kept), timed(collect_env, shared)))
    ours, theirs = (
        [statistics.median(values) for values in zip(*side, strict=True)]
        for side in zip(*pairs[1:], strict=True)
    )
    count = len(list(environment.site_packages.glob("*.dist-info")))
    print(
        f"{count} packages: check {ours[0]:.2f} s, collect_env {theirs[0]:.2f} s: "
        f"{theirs[0] / ours[0]:.1f} times as fast ({theirs[1] / ours[1]:.1f} in processor time)"
    )
    return theirs[0] / ours[0]


def timed(command, variables):
    """Seconds on the clock and on the processor."""
    before, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(command, env=variables, check=True, capture_output=True)
    elapsed = time.perf_counter() - started
    return elapsed, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    sys.exit(main())
