"""Making a change reversible, in the order that the journal records."""

import contextlib
import os
from collections.abc import Iterator

from cudafix.core.changes import journal
from cudafix.core.changes.run_log import Change, ChangeStage, RunLog
from cudafix.core.changes.undo.checkpoint import Checkpoint
from cudafix.core.changes.undo.entry import Difference
from cudafix.core.changes.undo.forecast import Forecast
from cudafix.core.changes.undo.scope import Scope
from cudafix.core.system import files, mounts
from cudafix.core.system.folders import cache_folder
from cudafix.core.system.process import Control


@contextlib.contextmanager
def reversible(
    log: RunLog, scope: Scope, forecast: Forecast, control: Control | None = None
) -> Iterator[list[Difference]]:
    """Yields a list that holds, once the block has ended, what it changed within `scope`."""
    seal_open_change(log)
    log.append(journal.ChangeBegan(_must_store_beside(log, scope), _is_in_cache(scope)))
    change = log.changes[-1]
    checkpoint = Checkpoint(change.store)
    try:
        checkpoint.save(scope, forecast, control or Control())
        log.append(journal.ChangeSaved())
    except BaseException:
        discard_store(change)
        raise
    differences: list[Difference] = []
    with checkpoint.beating():
        yield differences
    differences += seal_open_change(log)


def seal_open_change(log: RunLog) -> list[Difference]:
    if not log.changes or log.changes[-1].stage is not ChangeStage.OPEN:
        return []
    scope, differences = Checkpoint(log.changes[-1].store).compare()
    seal(log, scope, differences)
    return differences


def seal(log: RunLog, scope: Scope, differences: list[Difference]) -> None:
    change = log.changes[-1]
    checkpoint = Checkpoint(change.store)
    checkpoint.seal(scope, differences)
    log.append(journal.ChangeSealed(len(differences)))
    if differences:
        checkpoint.keep_only(differences)
    else:
        discard_store(change)


def discard_store(change: Change) -> None:
    files.remove(change.store)
    files.remove_if_empty(change.store.parent)
    files.remove_if_empty(change.store.parent.parent)


def _must_store_beside(log: RunLog, scope: Scope) -> bool:
    """Hard links cannot cross filesystems, and a home folder seldom has room for torch."""
    if not scope.trees or mounts.on_one_mount(log.prefix, log.folder):
        return False
    return os.access(log.prefix, os.W_OK)


def _is_in_cache(scope: Scope) -> bool:
    cache = cache_folder().resolve()
    inside = (path.startswith(f"{cache}/") or cache.is_relative_to(path) for path in scope.paths)
    return not scope.trees and all(inside)
