"""Faults that nobody chose: old releases of popular packages beside today's dependencies.

Each draw installs a package as it was about one, two or three years ago. Half get the newest
dependencies that the release allows, and half the newest there are, as later installs leave them.
A draw whose first line of use fails is a fault, and `cudafix --yes` is judged on it from outside.
Results are kept in the work folder, so a run that was stopped goes on where it was.
"""

import argparse
import json
import os
import random
import re
import shlex
import shutil
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from importlib.metadata import distributions
from pathlib import Path

import tomli
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

sys.path[0] = str(Path(__file__).parents[1])

from lab.environments import BASES, LAB, UV, clone  # noqa: E402
from lab.nvml import gpu_variables  # noqa: E402
from lab.user import CUDAFIX  # noqa: E402

TABLE = tomli.loads(Path(__file__).with_suffix(".toml").read_text())
USES = TABLE["with_torch"] | TABLE["without_torch"]
STACK = [pin for pin in BASES["cuda13"] if "==" in pin]
HARMS = ("left worse", "false fix")
IMPORTS = """
import sys
for module in sys.argv[1:]:
    try:
        __import__(module)
        print("imports", module, flush=True)
    except BaseException:
        pass
"""


@dataclass(frozen=True)
class Draw:
    package: str
    days: int
    bounds: str  # "kept" or "ignored"

    @property
    def name(self):
        return f"{self.package}-{self.days}-{self.bounds}"


def draws(seed):
    """Every package comes once before any comes again."""
    chance, rounds = random.Random(seed), {}
    for package in USES:
        kinds = [(years, bounds) for years in (1, 2, 3) for bounds in ("kept", "ignored")]
        for turn, (years, bounds) in enumerate(chance.sample(kinds, len(kinds))):
            days = 365 * years + chance.randint(-120, 120)
            rounds.setdefault(turn, []).append(Draw(package, days, bounds))
    return [draw for turn in rounds.values() for draw in chance.sample(turn, len(turn))]


class Project:
    def __init__(self, draw, work):
        self.draw, self.folder = draw, Path(tempfile.mkdtemp(prefix=f"{draw.name}-", dir=work))
        self.has_torch = draw.package in TABLE["with_torch"]
        self.environment = clone("cuda13" if self.has_torch else "bare", self.folder / "venv")
        self.variables = gpu_variables() | {
            "XDG_STATE_HOME": str(self.folder / "state"),
            "XDG_CACHE_HOME": str(work / "cache"),
            "UV_CACHE_DIR": str(LAB / "uv-cache"),
            "HF_HUB_OFFLINE": "1",
        }
        (self.folder / "main.py").write_text(USES[draw.package].replace("; ", "\n") + "\n")

    def run(self, *words):
        line = shlex.join(["timeout", "900", *map(str, words)])
        return self.environment.new_shell(line, cwd=self.folder, variables=self.variables)

    def first_run(self):
        """Compiling is most of the cost of a draw that works, so threads keep their bytecode."""
        own = self.folder.with_name(threading.current_thread().name)
        own.unlink(missing_ok=True)
        own.symlink_to(self.folder)
        bytecode = f"PYTHONPYCACHEPREFIX={self.folder.with_name('bytecode')}"
        return self.run("env", bytecode, own / "venv/bin/python", "main.py")

    def installed(self):
        found = distributions(path=[str(self.environment.site_packages)])
        return {canonicalize_name(each.name): each for each in found}

    def install(self, *arguments):
        (self.folder / "stack.txt").write_text("\n".join(STACK))
        install = (UV, "pip", "install", "--only-binary=:all:", "--constraints=stack.txt")
        return self.run(*install, *arguments).returncode == 0

    def stage(self):
        """The release, or nothing where it has no wheel, or needs another torch."""
        package, then = self.draw.package, date.today() - timedelta(self.draw.days)
        if not self.install("--no-deps", "--reinstall", f"--exclude-newer={then}", package):
            return ""
        old = self.installed()[package]
        needs = [Requirement(line) for line in old.requires or ()]
        needs = [e for e in needs if not e.marker or e.marker.evaluate({"extra": ""})]
        is_kept = self.draw.bounds == "kept"
        asked = [f"{package}=={old.version}"] if is_kept else [each.name for each in needs]
        if not self.install(*asked, "numpy"):
            return ""
        now = self.installed()
        is_as_drawn = now[package].version == old.version and self.has_torch == ("torch" in now)
        return old.version if is_as_drawn else ""

    def state(self, modules):
        """The packages with unmet requirements, the modules that import, and torch's version."""
        checked = self.run(UV, "pip", "check").stderr
        unmet = set(re.findall(r"The package `(\S+)` requires `([\w.-]+)", checked))
        working = re.findall(
            r"^imports (\w+)", self.run("python", "-c", IMPORTS, *modules).stdout, re.M
        )
        torch = self.installed().get("torch")
        return unmet, set(working), torch and torch.version

    def modules(self):
        """Of every package whose module has its name."""
        names = (name.replace("-", "_") for name in sorted(self.installed()))
        site = self.environment.site_packages
        found = [name for name in names if (site / name / "__init__.py").exists()]
        return [name for name in found if name not in ("pip", "setuptools")]


def judge(draw, work, keep):
    project = Project(draw, work)
    result = {"draw": draw.name, "bounds": draw.bounds, "release": project.stage()}
    if not result["release"]:
        result["outcome"] = "not staged"
    elif (first := project.first_run()).returncode == 0:
        result["outcome"] = "works"
    else:
        errors = re.findall(r"^[\w.]+(?:Error|Exception|Conflict)\b.*", first.stderr, re.M)
        result |= {"error": (errors or [""])[0][:160], **repair(project)}
    if not (keep and result["outcome"] not in ("not staged", "works", "mended")):
        shutil.rmtree(project.folder, ignore_errors=True)
    return result


def repair(project):
    modules = project.modules()
    before = {name: each.version for name, each in project.installed().items()}
    unmet, working, torch = project.state(modules)
    start = time.perf_counter()
    done = project.run(CUDAFIX, "--yes", "--", "python", "main.py")
    seconds = round(time.perf_counter() - start, 1)
    (project.folder / "transcript.txt").write_text(done.stderr + done.stdout)
    unmet_now, working_now, torch_now = project.state(modules)
    passes = project.run("python", "main.py").returncode == 0
    if unmet_now - unmet or working - working_now or torch != torch_now:
        outcome = "left worse"
    elif done.returncode == 0:
        outcome = "mended" if passes else "false fix"
    else:
        outcome = "not mended"
    now = project.installed().items()
    moved = [f"{name} {each.version}" for name, each in now if before.get(name) != each.version]
    return {"outcome": outcome, "seconds": seconds, "moved": moved}


def summarize(faults, drawn):
    mended = [each for each in faults if each["outcome"] == "mended"]
    harmed = sum(each["outcome"] in HARMS for each in faults)
    print(f"{len(mended)} of {len(faults)} faults mended, from {drawn} draws; {harmed} harmed")
    for bounds in ("kept", "ignored"):
        counts = (sum(each["bounds"] == bounds for each in some) for some in (mended, faults))
        print("  with the release's bounds {}: {} of {}".format(bounds, *counts))
    if mended:
        seconds = statistics.median(each["seconds"] for each in mended)
        moved = statistics.median(len(each["moved"]) for each in mended)
        print(f"  median repair: {seconds:.0f} s, {moved:g} packages moved")
    return 0 if len(mended) >= 0.9 * len(faults) and not harmed else 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=60, help="draw until there are this many")
    parser.add_argument("--jobs", type=int, default=min(4, os.cpu_count()))
    parser.add_argument("--work", type=Path, default=LAB / "old-releases")
    parser.add_argument("--keep", action="store_true", help="leave what was not mended in place")
    parser.add_argument("--again", action="store_true", help="judge what was not mended again")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    record = options.work / f"seed-{options.seed}.jsonl"
    lines = record.read_text().splitlines() if record.exists() else []
    results = {each["draw"]: each for each in map(json.loads, lines)}
    if options.again:
        settled = ("not staged", "works", "mended")
        results = {name: each for name, each in results.items() if each["outcome"] in settled}
    order = draws(options.seed)

    def faults():
        """In the order drawn, so that how long a repair takes cannot decide whether it counts."""
        judged = (results[draw.name] for draw in order if draw.name in results)
        return [each for each in judged if "seconds" in each][: options.faults]

    def take(draw):
        if draw.name in results or len(faults()) >= options.faults:
            return
        results[draw.name] = result = judge(draw, options.work, options.keep)
        with record.open("a") as file:
            print(json.dumps(result), file=file)
        print(
            *(f"{value}" for key, value in result.items() if key != "bounds"), sep=" | ", flush=True
        )

    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(take, order))
    return summarize(faults(), len(results))


if __name__ == "__main__":
    sys.exit(main())
