"""A repair and an undo that are stopped with kill -9, each in a process of its own.

The product has no hook for this. The child counts its own calls and kills itself at the chosen one.
"""

import contextlib
import itertools
import multiprocessing
import os
import signal
import sys
from pathlib import Path

from cudafix.core.changes import history, journal
from cudafix.core.changes.run_log import RunLog, runs_folder
from cudafix.core.model.errors import NothingToUndo
from cudafix.core.model.outcome import FixStatus
from cudafix.core.model.plan import EditVariables, MakeLinks, Prepare, WriteFile
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.core.system import process, process_tree
from cudafix.core.system.folders import cache_folder
from lab.workbench import LARGE, unconfined, undo

_CHANGES_TO_DISK = {
    "os.chmod",
    "os.link",
    "os.mkdir",
    "os.remove",
    "os.rename",
    "os.rmdir",
    "os.symlink",
}


_REPLAYED = """
echo '# more' >> extra.pth; rm -r beta/deep; ln -s . beta/deep; chmod 700 beta; echo patch >> old.so
"""


def stage(bench, modules=3):
    """alpha 2 replaces alpha 1, needs beta, and overwrites a file that gamma owns."""
    script = {"data/scripts/alpha": "#!python\nimport alpha\n"}
    for version, add in (("1", bench.has), ("2", bench.offers)):
        files = {f"alpha/m{n + int(version)}.py": f"V = {version}\n" for n in range(modules)}
        files |= {"alpha/__init__.py": LARGE + version}
        if version == "1":
            add("alpha", version, files)
        else:
            files |= {f"alpha-2.{path}": text for path, text in script.items()}
            add("alpha", version, {**files, "shared/lib.so": LARGE + "alpha"}, ["beta"])
    bench.has("gamma", "1", {"shared/lib.so": LARGE + "gamma"})
    bench.has("old", "1", {"old.so": LARGE})
    bench.offers("beta", "1", {"beta/__init__.py": "", "beta/deep/er.py": ""})
    bench.offers("gamma", "2", {"shared/lib.so": LARGE + "gamma 2"})
    (bench.site / "extra.pth").write_text("# first\n")


def repair(bench, tool):
    """Three fixes: one kept, one rolled back, and one that the replayed command adds to."""
    toolkit = cache_folder() / "toolkit"
    edit = VariableEdit("LD_LIBRARY_PATH", Action.PREPEND, str(bench.site / "shared"))
    with bench.run() as run:
        bench.fix(
            run,
            Prepare("Download", ("cp", "-r", str(bench.wheels), str(toolkit)), toolkit, fresh=True),
            getattr(bench, tool)("alpha==2"),
            EditVariables("Set the path", (edit,)),
            WriteFile("Write", bench.prefix / "etc/new/settings", "on\n"),
            MakeLinks("Link", ((bench.site / "shared/lib.so.1", Path("lib.so")),)),
        )
        run.keep_fix(FixStatus.PROGRESS)
        bench.fix(run, unconfined(bench.uv("gamma==2")))
        run.roll_back_fix(FixStatus.DID_NOT_HELP)
        bench.fix(run, WriteFile("Write", bench.prefix / "etc/new/settings", "off\n"))
        with run.guard("Replay"):
            replay(bench, _REPLAYED)
        run.keep_fix(FixStatus.FIXED)


def replay(bench, script):
    output, control = bench.folder / "output", process.Control()
    argv = ["sh", "-ec", script]
    return process.stream(
        argv, cwd=bench.site, environ=bench.environ, output=output, control=control
    )


def with_lab():
    """The variables under which a child can import these helpers."""
    folders = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))}


def start(bench, action, stop="never", count=0, disk=None):
    """`action` is "pip", "uv" or "undo". `stop` is "journal" or "disk": what `count` counts."""

    def act():
        if disk:
            disk.record_flushes()
        die_at(stop, count)
        undo_if_needed() if action == "undo" else repair(bench, action)

    return fork(act)


def fork(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    return child


def was_killed(child):
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


def cut_power(bench, disk):
    """After a kill. Returns the number of files that lost data."""
    for record in history.interrupted_runs(bench.prefix):
        process_tree.end_marked(RunLog.read(runs_folder() / record.id).began.mark)
    return disk.cut()


def undo_if_needed():
    with contextlib.suppress(NothingToUndo):
        undo()


def die_at(stop, count):
    calls = itertools.count()

    def tick():
        if next(calls) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    def append_record(path, record, append=journal.append_record):
        tick()
        append(path, record)
        tick()

    if stop == "journal":
        journal.append_record = append_record
    elif stop == "disk":
        sys.addaudithook(lambda event, _: event in _CHANGES_TO_DISK and tick())
