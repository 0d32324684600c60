"""Putting back what one change did. It can be killed anywhere and run again."""

import errno
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from cudafix.core.changes.undo import bytecode, shared_lists
from cudafix.core.changes.undo.checkpoint import Checkpoint
from cudafix.core.changes.undo.entry import (
    Difference,
    Entry,
    behind_links,
    read_entry,
    same,
    with_digest,
)
from cudafix.core.system import files


def restore(checkpoint: Checkpoint, differences: Sequence[Difference]) -> list[str]:
    """Returns the paths whose old content is lost."""
    ordered = sorted(
        (each for each in differences if not shared_lists.take_out(checkpoint, each)),
        key=lambda each: each.path,
    )
    lost = [each.path for each in ordered if is_lost(checkpoint, each)]
    # What was added goes first: that makes room on a full disk.
    elsewhere = behind_links(ordered)
    for difference in reversed(ordered):
        if not difference.path.startswith(elsewhere):
            _remove_addition(difference)
    for difference in ordered:
        if difference.before and difference.path not in lost:
            _put_back(checkpoint, difference.path, difference.before)
    for difference in reversed(ordered):
        if difference.before and difference.before.is_folder:
            os.chmod(difference.path, stat.S_IMODE(difference.before.mode))
    return [path for path in lost if not bytecode.is_bytecode(path)]


def is_lost(checkpoint: Checkpoint, difference: Difference) -> bool:
    path, before = difference.path, difference.before
    if not (before and before.is_file) or checkpoint.holds(path, before):
        return False
    if os.path.exists(checkpoint.saved(path)):
        return True
    return not same(with_digest(read_entry(path), path), before)


def _remove_addition(difference: Difference) -> None:
    path, before, now = difference.path, difference.before, read_entry(difference.path)
    if now is None or (before and before.kind == now.kind):
        return
    if now.is_folder:
        bytecode.remove_orphans(path)
        files.remove_if_empty(path)  # it may by now hold files of other packages too
    else:
        os.unlink(path)
        if path.endswith(".py"):
            bytecode.remove_orphans(os.path.dirname(path))


def _put_back(checkpoint: Checkpoint, path: str, before: Entry) -> None:
    os.makedirs(path if before.is_folder else os.path.dirname(path), exist_ok=True)
    if before.is_link:
        files.write_link(Path(path), before.content)
    elif before.is_file and os.path.exists(saved := checkpoint.saved(path)):
        if os.stat(saved).st_mode != before.mode:
            os.chmod(saved, stat.S_IMODE(before.mode))
        _move(saved, Path(path))


def _move(saved: str, path: Path) -> None:
    try:
        os.replace(saved, path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        draft = files.draft_of(path)
        files.copy_exactly(saved, draft)
        draft.replace(path)
