"""The journal, the list of runs, the lock and pruning."""

import json
import os
import re
import shutil
import subprocess
from datetime import timedelta
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab.environments import fingerprint
from lab.journals import FORMAT_1, mutated, read_like_history
from lab.workbench import LARGE, PLAN, Workbench, undo

from cudafix.core.changes import history
from cudafix.core.changes.history import RunState
from cudafix.core.changes.run import Run
from cudafix.core.changes.run_log import JOURNAL_NAME, runs_folder
from cudafix.core.model.errors import (
    BadInput,
    EnvironmentBusy,
    NothingToUndo,
    UndoRefused,
    UnreadableRecord,
)
from cudafix.core.model.outcome import FixStatus
from cudafix.core.model.plan import ChangeCommand
from cudafix.core.system.folders import state_folder


def journal_of(run_id):
    return runs_folder() / run_id / JOURNAL_NAME


def test_a_record_tells_what_was_tried_and_how_it_ended(bench):
    bench.has("alpha", "1", {"alpha.so": LARGE})
    with bench.run() as run:
        bench.fix(run, bench.shell("touch beta.py"))
        run.roll_back_fix(FixStatus.DID_NOT_HELP)
        assert not run.changed
        bench.fix(run, bench.shell("rm alpha.so"))
        run.keep_fix(FixStatus.FIXED)
        assert run.changed and history.list_runs()[0].state is RunState.RUNNING
    (record,) = history.list_runs(bench.prefix)
    assert (record.id, record.state, record.verdict) == (run.id, RunState.APPLIED, "fixed")
    assert (record.prefix, record.cwd) == (bench.prefix, bench.folder)
    assert [(f.status, f.in_place) for f in record.fixes] == [
        ("did-not-help", False),
        ("fixed", True),
    ]
    assert len(LARGE) < record.size == history.disk_use() < 2 * len(LARGE)
    assert history.list_runs(bench.folder) == ()
    assert (undo(run.id[-4:]).state, history.disk_use()) == (RunState.UNDONE, 0)


def test_kept_fixes_are_rolled_back_last_first(bench):
    before = bench.fingerprint()
    with bench.run() as run:
        for number in "12":
            bench.fix(run, bench.shell(f"echo {number} > alpha.py"))
            run.keep_fix()
        run.roll_back_fix()
        assert (bench.site / "alpha.py").read_text() == "1\n"
        run.roll_back_fix()
    assert bench.fingerprint() == before


def test_bare_undo_passes_over_runs_that_changed_nothing(bench):
    changed = bench.repair(bench.shell("touch alpha.py"))
    unchanged = bench.repair(bench.shell("true"), ChangeCommand("Change", ("true",)))
    bench.attempt(bench.shell("touch beta.py; false"))
    with bench.run():
        pass
    assert len(history.list_runs()) == 3
    assert undo().id == changed
    for run_id in ("", changed, unchanged):
        with pytest.raises(NothingToUndo):
            undo(run_id)


@pytest.mark.parametrize("run_id", ["nonsense", "../..", "*"])
def test_an_unknown_run_is_bad_input(bench, run_id):
    bench.repair(bench.shell("touch alpha.py"))
    with pytest.raises(BadInput, match="no run"):
        undo(run_id)


def test_pruning_frees_the_data_and_keeps_the_changes(bench):
    bench.has("alpha", "1")
    run_id = bench.repair(bench.shell("rm alpha.py"))
    assert history.prune(older_than=timedelta(days=1)) == ()
    assert [record.id for record in history.prune()] == [run_id]
    assert (history.disk_use(), (bench.site / "alpha.py").exists()) == (0, False)
    with pytest.raises(UndoRefused, match="pruned"):
        undo(run_id)


def test_an_interrupted_run_is_pruned_only_by_name(bench):
    with bench.run() as run:
        bench.fix(run, bench.shell("touch alpha.py"))
    assert history.prune() == ()
    history.prune(run.id)
    assert history.interrupted_runs(bench.prefix) == ()


def test_a_second_run_is_told_who_holds_the_environment(bench, monkeypatch):
    earlier = bench.repair(bench.shell("touch alpha.py"))
    with bench.run() as run:
        with pytest.raises(EnvironmentBusy, match=rf"{run.id} \(pid {os.getpid()} on .*train.py"):
            undo(earlier)
        Workbench(bench.folder / "other").repair(ChangeCommand("Change", ("true",)))
        monkeypatch.setenv("XDG_STATE_HOME", str(bench.folder / "another user"))
        with pytest.raises(EnvironmentBusy, match="another user"):
            Run.begin(bench.target, (), bench.folder)


def test_state_is_private_and_holds_no_secret(bench):
    command = ("pip", "--index-url", "https://me:hunter2@host/simple", "--token", "hunter2", "x")
    with bench.run(command) as run:
        bench.fix(run, bench.shell("touch alpha.py"))
        run.keep_fix()
    paths = [state_folder(), *state_folder().rglob("*")]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
    assert [path for path in paths if path.is_file() and b"hunter2" in path.read_bytes()] == []
    assert history.list_runs()[0].command[-3:] == ("--token", "****", "x")


@pytest.mark.parametrize("tear", [b'{"entry": "FixBeg', b"\0\0\0\0}\n"])
def test_a_torn_last_entry_is_survived(bench, tear):
    before = bench.fingerprint()
    with open(journal_of(bench.repair(bench.shell("touch alpha.py"))), "ab") as file:
        file.write(tear)
    undo()
    assert (bench.fingerprint(), history.list_runs()[0].state) == (before, RunState.UNDONE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"format": 2', '"format": 3', "format 3.*upgrade cudafix"), ("StepBegan", "?", "line 3")],
)
def test_a_newer_or_damaged_journal_is_refused_and_not_passed_over(bench, old, new, message):
    bench.repair(bench.shell("touch alpha.py"))
    journal = journal_of(bench.repair(bench.shell("touch beta.py")))
    journal.write_text(journal.read_text().replace(old, new))
    assert history.list_runs()[0].state is RunState.UNREADABLE
    with pytest.raises(UnreadableRecord, match=message):
        undo()
    with bench.run() as run:
        run.begin_fix("torch-cpu-build", PLAN)


def test_a_run_stored_in_format_1_is_still_undone(tmp_path):
    prefix = tmp_path / "env"
    (prefix / "lib").mkdir(parents=True)
    (prefix / "lib/added.py").write_text("added\n")
    (prefix / "lib/added.py").chmod(0o644)
    folder = Path(shutil.copytree(FORMAT_1, runs_folder() / "20261225-140000-f1f1"))
    for path in folder.rglob("*.json*"):
        path.write_text(path.read_text().replace("/ENV", str(prefix)))
    # A saved file is named by the digest of its path, which differs in every test.
    saved = folder / "undo/1/files/removed"
    saved.rename(saved.with_name(sha256(bytes(prefix / "lib/removed.py")).hexdigest()[:32]))
    (record,) = history.list_runs()
    assert [fix.status for fix in record.fixes] == ["did-not-help", "fixed"]
    undo()
    assert [path.read_text() for path in prefix.glob("lib/*")] == ["removed\n"]


@pytest.mark.parametrize("ending", ["kept", "killed"])
def test_a_whole_repair_by_release_1_is_undone_exactly(tmp_path, monkeypatch, ending):
    """The archive holds an environment and a state folder as lab.crashes.repair left them."""
    subprocess.run(
        ["tar", "-xpf", FORMAT_1.with_name("release_1.tar.xz"), "-C", tmp_path], check=True
    )
    folder, made_in = tmp_path / ending, f"/tmp/release-1/{ending}"
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    before = json.loads((folder / "before.json").read_text())
    for record in runs_folder().rglob("*.json*"):
        text = record.read_text()
        record.write_text(text.replace(made_in, str(folder)))
        for path in set(re.findall(f'"{made_in}([^"]*)"', text)):
            old, new = (
                sha256(f"{top}{path}".encode()).hexdigest()[:32] for top in (made_in, folder)
            )
            if (saved := record.parent / "files" / old).exists():
                saved.rename(saved.with_name(new))
    undo()
    assert {path: list(entry) for path, entry in fingerprint(folder / "env").items()} == before


@settings(max_examples=60)
@given(st.randoms(use_true_random=False))
def test_any_journal_is_read_or_refused(random):
    assert read_like_history(mutated(random)) <= set(RunState)
