"""Making a journal anew from the saved files, which describe themselves, once it is damaged."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from cudafix.core.changes import journal
from cudafix.core.changes.run_log import JOURNAL_NAME, RunLog
from cudafix.core.model.errors import UnreadableRecord
from cudafix.core.system import files


def surviving_beginning(folder: Path) -> journal.RunBegan | None:
    try:
        with open(folder / JOURNAL_NAME, "rb") as file:
            began = msgspec.convert(json.loads(file.readline(1 << 20)), journal.RunBegan)
        return began if os.path.isabs(began.prefix) and os.path.realpath(began.prefix) else None
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError):
        return None


def rewrite_journal(folder: Path, prefix: Path | None) -> None:
    """The damaged one is kept beside it. `prefix` counts only if the first line is lost too."""
    path = folder / JOURNAL_NAME
    began = surviving_beginning(folder)
    if began:
        journal.require_known_format(began.format, journal.FORMAT, path)
    elif prefix:
        began = journal.RunBegan(folder.stat().st_mtime_ns, str(prefix.resolve()), (), "/", "none")
    else:
        raise UnreadableRecord(f"{path} no longer names its environment: give it with --python")
    fix = journal.FixBegan(began.time, "", "salvaged", "The changes that the saved files describe")
    records = [began, fix, *_changes(RunLog(folder, began))]
    files.copy_over(str(path), path.with_suffix(".damaged"))
    files.write_whole(path, b"".join(map(journal.encode, records)))


def _changes(log: RunLog) -> Iterator[journal.Record]:
    """The store of a change that was rolled back is gone, so each one left is in effect."""
    stores = {
        int(store.name): (beside, store)
        for beside in (False, True)
        for store in log.store_root(beside).glob("[0-9]*")
    }
    is_open = False
    for number in range(max(stores, default=-1) + 1):
        beside, store = stores.get(number, (False, log.folder))
        yield journal.ChangeBegan(beside, in_cache=False)
        if (store / "differences.json").exists():
            yield journal.ChangeSealed(1)
        elif is_open := (store / "before.json").exists():
            yield journal.ChangeSaved()
    if not is_open:
        yield journal.FixKept("kept")
