"""A slice of tests/benchmarks/crashes.py, and what the next start finds after a kill."""

import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from lab import crashes
from lab.power import Disk
from lab.waiting import wait_for
from lab.workbench import PLAN, Workbench, undo

from cudafix.core.changes import history, workspace
from cudafix.core.changes.history import RunState
from cudafix.core.changes.undo import backup
from cudafix.core.model.errors import CudafixError
from cudafix.core.model.plan import Prepare
from cudafix.core.system.folders import cache_folder

RANDOM = random.Random(5)


@pytest.mark.parametrize("boundary", sorted(RANDOM.sample(range(80), 3)))
def test_undo_after_a_kill_at_a_journal_boundary(bench, boundary):
    crashes.stage(bench)
    before = bench.fingerprint()
    assert crashes.was_killed(crashes.start(bench, "uv", "journal", boundary))
    crashes.undo_if_needed()
    assert bench.fingerprint() == before


@pytest.mark.parametrize("count", sorted(RANDOM.sample(range(40, 330), 3)))
def test_undo_after_a_power_cut(bench, count, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(bench.folder / "state"))
    crashes.stage(bench)
    before, disk = bench.fingerprint(), Disk(bench.folder)
    assert crashes.was_killed(crashes.start(bench, "uv", "disk", count, disk))
    assert crashes.cut_power(bench, disk)
    crashes.undo_if_needed()
    assert bench.fingerprint() == before


def test_an_undo_that_is_killed_can_be_run_again(bench):
    crashes.stage(bench)
    before = bench.fingerprint()
    crashes.repair(bench, "uv")
    for count in RANDOM.sample(range(3, 40), 2):
        assert crashes.was_killed(crashes.start(bench, "undo", "disk", count))
    assert history.interrupted_runs(bench.prefix)[0].description == "It stopped while being undone."
    undo()
    assert bench.fingerprint() == before


def die_in(bench, step):
    """Keep one fix, then be killed while `step`, given as code, waits in the next."""
    program = f"""
from lab.workbench import *
from cudafix.core.model.plan import Prepare
bench = Workbench({str(bench.folder)!r})
with bench.run() as run:
    bench.fix(run, bench.shell("touch kept.py"))
    run.keep_fix()
    bench.fix(run, {step})
"""
    ready = bench.folder / "ready"
    environ = {**crashes.with_lab(), "READY": str(ready)}
    with subprocess.Popen([sys.executable, "-c", program], env=environ) as child:
        wait_for(ready.exists)
        child.kill()
    return wait_for(lambda: history.interrupted_runs(bench.prefix))[0]


HALF_INSTALL = (
    """bench.shell('mv alpha "~lpha"; mkdir alpha; touch alpha/half "$READY"; sleep 600')"""
)


def test_the_next_start_can_finish_or_roll_back(bench):
    bench.has("alpha", "1", {"alpha/__init__.py": ""})
    before = bench.fingerprint()
    record = die_in(bench, HALF_INSTALL)
    assert (
        record.description == "It stopped during 'Move the packages', at the step 'Run a script'."
    )
    with bench.run() as run, pytest.raises(CudafixError, match=f"cudafix undo {record.id}"):
        run.begin_fix("torch-cpu-build", PLAN)

    assert history.recover(record.id, lambda event: None).state is RunState.APPLIED
    assert bench.fingerprint().keys() ^ before.keys() == {
        str((bench.site / "kept.py").relative_to(bench.prefix))
    }
    undo()
    assert bench.fingerprint() == before


def test_a_survivor_is_ended_before_undo(bench):
    before = bench.fingerprint()
    writer = "echo \\$\\$ > ../../../../pid; touch $READY; while :; do touch half; sleep 0.05; done"
    die_in(bench, f"""bench.shell({f'setsid sh -c "{writer}" & wait'!r})""")
    undo()
    status = Path("/proc", (bench.folder / "pid").read_text().strip(), "stat")
    assert not status.exists() or ") Z " in status.read_text()
    assert bench.fingerprint() == before


def long_after_the_crash(path, text):
    path.write_text(text)
    (beat,) = (p.parent / "heartbeat" for p in history.runs_folder().rglob("before.json"))
    wait_for(lambda: path.touch() or path.stat().st_mtime_ns > beat.stat().st_mtime_ns + 10**8)


def test_work_done_after_a_crash_is_not_taken_for_the_run_s_own(bench, monkeypatch):
    monkeypatch.setattr(backup, "_NANOSECONDS_OF_DOUBT", 0)
    bench.has("alpha", "1", {"alpha/__init__.py": ""})
    bench.has("gamma", "1")
    die_in(bench, HALF_INSTALL.replace('"$READY";', '; sleep 0.1; touch "$READY";'))
    (beat,) = (p.parent / "heartbeat" for p in history.runs_folder().rglob("before.json"))
    beat.touch()
    long_after_the_crash(bench.site / "later.py", "")
    long_after_the_crash(bench.site / "gamma.py", "edited")
    undo()
    assert (bench.site / "gamma.py").read_text() == "edited"
    names = {path.name for path in bench.site.iterdir() if path.suffix != ".dist-info"}
    assert names == {"alpha", "gamma.py", "later.py"}
    assert os.listdir(bench.site / "alpha") == ["__init__.py"]


@pytest.mark.parametrize("next_comes", ["undo", "another run"])
def test_a_half_made_toolkit_is_marked_and_then_removed(bench, next_comes):
    folder = cache_folder() / "toolkit"
    argv = ("sh", "-c", 'touch "$0/nvcc" "$READY"; sleep 600', str(folder))
    die_in(bench, f"Prepare('Download', {argv!r}, Path({str(folder)!r}))")
    assert workspace.is_unfinished(folder)
    if next_comes == "undo":
        undo()
    else:
        Workbench(bench.folder / "other").repair(Prepare("Download", ("true",), folder))
    assert not (folder / "nvcc").exists() and not workspace.is_unfinished(folder)


def test_ctrl_c_in_a_step_can_be_rolled_back(bench):
    before = bench.fingerprint()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with bench.run() as run:
            with pytest.raises(KeyboardInterrupt):
                bench.fix(run, bench.shell(f"touch half; sleep .2; kill -2 {os.getpid()}; sleep 9"))
            run.roll_back_fix()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert bench.fingerprint() == before


def on_a_small_disk(folder, program):
    """Run `program` with a tmpfs of 4 MB at `folder`, which no other process sees."""
    namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = 'mount -t tmpfs -o size=4m small "$0"'
    if not shutil.which("unshare") or subprocess.run([*namespace, mount, folder]).returncode:
        pytest.skip("needs a private mount namespace")
    start = f"""
import subprocess
from lab.workbench import *
bench = Workbench({str(folder)!r})
bench.folder = Path({str(folder.parent)!r})
bench.wheels = bench.folder / "wheels"
bench.has("alpha", "1", {{"alpha.py": "1", "alpha.so": LARGE}})
before = bench.fingerprint()
"""
    end = "assert bench.fingerprint() == before"
    argv = [
        *namespace,
        f'{mount} && exec "$@"',
        folder,
        sys.executable,
        "-c",
        start + program + end,
    ]
    done = subprocess.run(argv, env=crashes.with_lab(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(params=["state on it", "state elsewhere"])
def small_disk(request, tmp_path, monkeypatch):
    (tmp_path / "disk").mkdir()
    if request.param == "state on it":
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "disk/state"))
    return tmp_path / "disk"


def test_a_full_disk_before_during_and_after_a_change(small_disk):
    program = """
def fill():
    subprocess.run(["dd", "if=/dev/zero", f"of={bench.prefix}/../filler"], capture_output=True)

print(bench.attempt(bench.shell("rm alpha.*; cat /dev/zero > '~eta.so'")).reason)
assert bench.fingerprint() == before

bench.offers("beta", "1", {"beta.so": LARGE * 20})
print(bench.attempt(bench.pip("beta")).reason)
assert bench.fingerprint() == before

bench.repair(bench.shell("rm alpha.*; touch beta.py"))
fill()
undo()
"""
    during, ahead = on_a_small_disk(small_disk, program).splitlines()
    assert "No space left on device" in during
    assert ahead.startswith("not enough space in")


def test_a_read_only_environment_is_a_clear_failure(tmp_path):
    (tmp_path / "disk").mkdir()
    program = """
from cudafix.core.model.plan import WriteFile
subprocess.run(["mount", "-o", "remount,ro,bind", bench.prefix.parent], check=True)
print(bench.attempt(bench.shell("touch beta.py")).reason)
print(bench.attempt(WriteFile("Write", bench.site / "beta.py", "")).reason)
"""
    install, write = on_a_small_disk(tmp_path / "disk", program).splitlines()
    assert install.endswith("site-packages is read-only")
    assert write.startswith("Read-only file system")


@pytest.mark.real
def test_real_pip_is_killed_while_it_replaces_files(bench):
    bench.borrow_pip()
    crashes.stage(bench, modules=300)
    before = bench.fingerprint()
    child = crashes.start(bench, "pip")
    wait_for(lambda: any(bench.site.glob("~*")))
    child.kill()
    assert crashes.was_killed(child)
    undo()
    assert bench.fingerprint() == before
