"""Stops a real repair, undoes it, and compares every file with what it was.

    python tests/benchmarks/crashes.py [--stops N] [--seed N]

lab.crashes.repair, which runs real pip and uv, is killed just before and just after each journal
entry, at random changes to the disk, and at random moments. Every second such stop is also a
simulated power cut (lab.power). `cudafix --yes` is killed at random once pip has begun to replace
files, and undone by `cudafix undo --yes`. Every third undo is itself stopped once, in the same way.
"""

import argparse
import contextlib
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from lab import crashes  # noqa: E402
from lab.index import serve, torch_files  # noqa: E402
from lab.power import Disk  # noqa: E402
from lab.user import CUDAFIX, cudafix  # noqa: E402
from lab.waiting import wait_for  # noqa: E402
from lab.workbench import Workbench  # noqa: E402

from cudafix.core.changes import history  # noqa: E402
from cudafix.core.changes.lock import holder_of  # noqa: E402

MODULES = 60  # so that pip spends a fair part of its time changing files
BOUNDARIES, DISK_CHANGES = 100, 700  # a few more than the repair has
MISMATCH = "raise RuntimeError('operator torchvision::nms does not exist')"


class Stops:
    """Stops of one kind, on one environment that every undo has to make as good as new."""

    def __init__(self, bench, chance, undo):
        self.bench = bench
        self.chance = chance
        self.undo = undo
        self.before = bench.fingerprint()
        self.counts = Counter()
        self.disk = None

    def start(self, action, stop="never", count=0):
        """Every second child runs on a disk that will lose its power."""
        self.disk = Disk(self.bench.folder) if self.counts["stops"] % 2 else None
        return crashes.start(self.bench, action, stop, count, self.disk)

    def at_counts(self, stop, counts, wanted):
        for count in counts:
            if self.counts["stops"] >= wanted:
                break
            if crashes.was_killed(self.start("uv", stop, count)):
                self.judge()
            else:
                self.undo()
        return self.counts

    def at_random(self, wanted, start, under_way):
        """Moments lie between `under_way()` and the end, going by the last run that got there."""
        whole_run = None
        while self.counts["stops"] < wanted:
            child = start()
            wait_for(lambda: under_way() or not child.is_alive())  # noqa: B023
            began = time.monotonic()
            delay = self.chance.uniform(0, whole_run) if whole_run else 600
            while (holder := self.holder()) and time.monotonic() < began + delay:
                time.sleep(0.02)
            if holder:
                child.kill()
                with contextlib.suppress(ProcessLookupError):  # cudafix's worker, if it has one
                    os.kill(holder.pid, signal.SIGKILL)
            else:
                whole_run = time.monotonic() - began
            if crashes.was_killed(child):
                wait_for(lambda: not self.holder())
                self.judge()
            else:
                assert self.bench.fingerprint() != self.before
                self.undo()
                assert self.bench.fingerprint() == self.before
        return self.counts

    def holder(self):
        return holder_of(self.bench.prefix)

    def judge(self):
        self.cut_power()
        self.counts["left changes"] += self.bench.fingerprint() != self.before
        self.counts["left pip's ~ folders"] += any(self.bench.site.glob("~*"))
        if self.counts["stops"] % 3 == 0:
            child = self.start("undo", "disk", self.chance.randrange(3 * MODULES))
            self.counts["undo stopped too"] += crashes.was_killed(child)
            self.cut_power()
        self.counts["stops"] += 1
        self.undo()
        after = self.bench.fingerprint()
        wrong = [p for p in after.keys() | self.before.keys() if after.get(p) != self.before.get(p)]
        assert not wrong, f"stop {self.counts['stops']} left {sorted(wrong)[:10]}"
        assert not history.interrupted_runs(self.bench.prefix)
        self.counts["restored exactly"] += 1
        shutil.rmtree(self.bench.folder / "state", ignore_errors=True)

    def cut_power(self):
        if self.disk:
            self.counts["power cuts"] += 1
            self.counts["files emptied"] += crashes.cut_power(self.bench, self.disk)
            self.disk = None
            for cache in ("uv-cache", "cache"):  # no concern of undo's, and needed whole again
                shutil.rmtree(self.bench.folder / cache, ignore_errors=True)


def new_bench(folder):
    os.environ.update(XDG_STATE_HOME=str(folder / "state"), XDG_CACHE_HOME=str(folder / "cache"))
    bench = Workbench(folder)
    bench.borrow_pip()
    return bench


def executor_stops(folder, chance):
    bench = new_bench(folder)
    crashes.stage(bench, MODULES)
    return Stops(bench, chance, crashes.undo_if_needed)


def command_line_stops(folder, chance, wanted):
    """The fault is a torchvision that is too old for torch, both of a few kilobytes."""
    bench = new_bench(folder)
    modules = {f"torchvision/m{number}.py": "" for number in range(MODULES)}
    old, new = (
        {**torch_files(f"{v}+cu130", "torchvision"), **modules} for v in ("0.28.0", "0.29.1")
    )
    bench.has("torch", "2.14.1", torch_files("2.14.1+cu130"))
    bench.has("torchvision", "0.28.0", {**old, "torchvision/__init__.py": MISMATCH})
    argv = [CUDAFIX, "--yes", "--", bench.environment.python, "-c", "import torchvision"]

    def undo():
        done = cudafix("undo", "--yes", "--python", bench.prefix)
        assert done.returncode == 0, done.stdout + done.stderr

    def replacing():
        return not (bench.site / "torchvision-0.28.0.dist-info").exists()

    def become_cudafix():
        transcript = os.open(folder / "transcript", os.O_RDWR | os.O_CREAT | os.O_APPEND)
        for descriptor in (0, 1, 2):
            os.dup2(transcript, descriptor)
        os.execve(CUDAFIX, argv, {**os.environ, **index.variables})

    with serve(folder / "index") as index:
        index.publish("torchvision", "0.29.1", new)
        return Stops(bench, chance, undo).at_random(
            wanted, lambda: crashes.fork(become_cudafix), replacing
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stops", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        total = Counter()

        def report(kind, counts):
            total.update(counts)
            print(f"{kind}: {dict(counts)}", flush=True)

        stops = executor_stops(folder / "boundaries", chance)
        twice = (boundary for boundary in range(BOUNDARIES) for _ in range(2))
        report("journal boundaries", stops.at_counts("journal", twice, options.stops // 5))
        stops = executor_stops(folder / "pip", chance)
        counts = stops.at_random(options.stops // 10, lambda: stops.start("pip"), stops.holder)
        report("random moments, with pip", counts)
        counts = command_line_stops(folder / "command-line", chance, options.stops // 30)
        report("command line", counts)
        stops = executor_stops(folder / "disk", chance)
        counts = iter(lambda: chance.randrange(DISK_CHANGES), None)
        report(
            "changes to the disk", stops.at_counts("disk", counts, options.stops - total["stops"])
        )
    print(f"{total['restored exactly']} of {total['stops']} stops restored exactly")


if __name__ == "__main__":
    main()
