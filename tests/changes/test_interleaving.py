"""The user works, installs and kills at random during a repair, and loses no byte of it."""

import contextlib
import itertools
import os
import random

import pytest
from lab import crashes
from lab.workbench import Workbench

from cudafix.core.changes import history, journal
from cudafix.core.model.errors import NothingToUndo, RollbackIncomplete
from cudafix.core.model.snapshot import EnvironmentKind

SEEDS = range(int(os.environ.get("INTERLEAVINGS", "6")))
FILES = ("lib/net.py", "runs/last.pt", "bin/activate", "bin/go.sh", "etc/new/mine", "share/notes")
PACKAGE_FILES = ("old.so", "extra.pth", "old-1.dist-info/METADATA", "weights/new.bin", "beta/mine")


def act(bench, chance):
    """One deed of the user's. Each leaves a word that is in no other file, and notes it."""
    word = f"mine{chance.getrandbits(48):x}"
    name = chance.choice((*FILES, *PACKAGE_FILES, "a package"))
    path = (bench.prefix if name in FILES else bench.site) / name
    if name == "a package":
        bench.has(word, "1", {f"{word}.py": word})
    elif chance.random() < 0.5 or not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "a") as file:
            file.write(f"# {word}\n")
    else:  # as an editor saves
        draft = bench.folder / "draft"
        draft.write_text(f"{path.read_text()}# {word}\n")
        draft.replace(path)
    with open(bench.folder / "words", "a") as words:
        print(word, name, file=words)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_byte_of_the_user_s_is_lost(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    bench = Workbench(tmp_path, kind=chance.choice((EnvironmentKind.VENV, EnvironmentKind.CONDA)))
    crashes.stage(bench)
    (bench.prefix / chance.choice((".git", "include/empty"))).mkdir()
    act(bench, chance)
    moments = set(chance.sample(range(48), 12))

    def repair_while_the_user_works():
        calls = itertools.count()

        def append_record(path, record, append=journal.append_record):
            append(path, record)
            if next(calls) in moments:
                act(bench, chance)

        journal.append_record = append_record
        crashes.die_at("disk", chance.randrange(500))
        with contextlib.suppress(AssertionError):  # a step may refuse a file that has changed
            crashes.repair(bench, "uv")

    crashes.was_killed(crashes.fork(repair_while_the_user_works))
    act(bench, random.Random(f"afterwards {seed}"))
    with pytest.raises(NothingToUndo):
        for _ in range(2):
            try:
                history.undo("", lambda event: None, force=True)
            except RollbackIncomplete as error:
                assert "lost or damaged" in str(error)

    places = (*bench.prefix.rglob("*"), *tmp_path.glob("state/cudafix/aside/**/*"))
    kept = b"".join(
        path.read_bytes() for path in places if path.is_file() and not path.is_symlink()
    )
    for word, name in (
        line.split(" ", 1) for line in (tmp_path / "words").read_text().splitlines()
    ):
        assert word.encode() in kept, name
        if name in ("lib/net.py", "runs/last.pt") and (bench.prefix / ".git").exists():
            assert word in (bench.prefix / name).read_text()
    assert (bench.site / "alpha-1.dist-info").exists() and not (bench.site / "beta/deep").exists()
