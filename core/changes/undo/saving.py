"""Saving files before a change, in the order that the journal records.

A hard link is backup enough against an installer, which replaces files whole. What may be written
in place is copied: a small file at once, and a large one when something opens it for writing.
The links and copies lie in a pool that a run's changes share, so each file is saved only once.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from cudafix.core.changes import journal
from cudafix.core.changes.run_log import ChangeStage, RunLog
from cudafix.core.changes.undo.backup import LARGEST_DIGESTED, Backup
from cudafix.core.changes.undo.entry import (
    Difference,
    Entry,
    file_digest,
    is_bytecode,
    is_shared_list,
)
from cudafix.core.changes.undo.forecast import Forecast
from cudafix.core.changes.undo.scope import Scope
from cudafix.core.model.errors import StepFailed
from cudafix.core.system import files, mounts
from cudafix.core.system.folders import cache_folder, make_private
from cudafix.core.system.leases import Leases
from cudafix.core.system.process import Control

_BLOCK_BYTES = 4096
_NANOSECONDS_UNWRITTEN = 40 * 10**9  # Linux writes data out after about 30 s
_SECONDS_BETWEEN_LOOKS = 0.2
_LOOKS_BETWEEN_BEATS = 5

Count = Callable[[int, int], None]  # files saved so far, and in all


class Saver:
    """Makes the changes of one run reversible."""

    def __init__(self) -> None:
        self._pooled: dict[str, tuple[Entry, bool]] = {}  # as it was saved, and whether copied

    @contextlib.contextmanager
    def reversible(
        self, log: RunLog, forecast: Forecast, control: Control, count: Count = lambda *_: None
    ) -> Iterator[list[Difference]]:
        """Yields a list that holds, once the block has ended, what it changed."""
        scope = forecast.scope
        seal_open_change(log)
        log.append(journal.ChangeBegan(_must_store_beside(log, scope), _is_in_cache(scope)))
        backup = Backup(log, log.changes[-1])
        differences: list[Difference] = []
        with contextlib.closing(Leases()) as leases:
            try:
                entries = self._save(backup, forecast, leases, _paced(count, control))
                backup.open(scope, forecast.claim, entries)
            except BaseException:
                backup.change.discard()
                log.discard_pools()
                raise
            with _watching(backup, leases):
                yield differences
        differences += seal_open_change(log, finished=not control.cancelled)

    def _save(
        self, backup: Backup, forecast: Forecast, leases: Leases, count: Count
    ) -> dict[str, Entry]:
        entries = forecast.scope.scan()
        present = {path: entry for path, entry in entries.items() if entry.is_file}
        since = mounts.linkable_since(backup.pool)
        linkable = {path for path, entry in present.items() if entry.status_changed >= since}
        copied = {p for p, e in present.items() if _needs_copy(p, e, forecast, p in linkable)}
        if forecast.claim.in_place:
            large = [path for path in linkable - copied if not is_bytecode(path)]
            unwatched = leases.take(sorted(large, key=lambda path: -present[path].size))
            # With no room to copy these, links have to do: undo then names what was overwritten.
            if files.has_space(backup.pool, 2 * _room_for(present[path] for path in unwatched)):
                copied.update(unwatched)
        names = set(os.listdir(make_private(backup.pool)))
        pooled = {path for path in present if names and backup.name(path) in names}
        waiting = [
            path
            for path, entry in present.items()
            if not (path in pooled and self._is_current(path, entry, path in copied))
        ]
        room = _room_for(present[path] for path in copied.intersection(waiting)) + forecast.growth
        files.require_space(backup.pool, room, "for the change and its undo")
        make_private(backup.files)
        fresh: list[str | Path] = [backup.pool]  # what may not have reached the disk yet
        lately = time.time_ns() - _NANOSECONDS_UNWRITTEN
        for done, path in enumerate(waiting):
            count(done, len(waiting))
            entry, saved = present[path], f"{backup.pool}/{backup.name(path)}"
            if path in pooled:
                os.unlink(saved)
            if path not in copied and path in linkable and _link(path, saved):
                self._pooled[path] = entry, False
                fresh += [saved] if entry.modified > lately else []
            elif path in copied or _needs_copy(path, entry, forecast, linking=False):
                self._pooled[path] = _copy(path, entry, saved), True
                fresh.append(saved)
        files.flush(fresh)
        for path, (entry, is_copy) in self._pooled.items():
            if is_copy and path in present and entry[:5] == present[path][:5]:
                entries[path] = entry
        return entries

    def _is_current(self, path: str, entry: Entry, needs_copy: bool) -> bool:
        if path not in self._pooled:
            return False
        earlier, is_copy = self._pooled[path]
        if is_copy:
            return earlier[:5] == entry[:5]
        # A large file's link gives way to a copy when it is written to, and then the times differ.
        return not needs_copy and (earlier.inode, earlier.modified) == (entry.inode, entry.modified)


def seal_open_change(log: RunLog, *, finished: bool = False) -> list[Difference]:
    if not log.changes or log.changes[-1].stage is not ChangeStage.OPEN:
        return []
    backup = Backup(log, log.changes[-1])
    outcome = backup.outcome(finished=finished)
    backup.seal(outcome)
    return outcome.differences


def _needs_copy(path: str, entry: Entry, forecast: Forecast, linking: bool) -> bool:
    if not linking:
        return entry.is_small or forecast.only is None or path in forecast.only
    if path in forecast.overwritten or path in forecast.scope.paths or is_shared_list(path):
        return True
    # Python replaces bytecode whole, so a link to it is safe.
    return forecast.claim.in_place and entry.is_small and not is_bytecode(path)


def _link(path: str, saved: str) -> bool:
    try:
        os.link(path, saved)
    except OSError as error:
        if error.errno in files.DISK_FULL:
            raise
        return False
    return True


def _copy(path: str, entry: Entry, saved: str) -> Entry:
    with contextlib.suppress(FileNotFoundError, PermissionError):
        files.copy_exactly(path, saved)
    return entry._replace(content=file_digest(saved)) if entry.size <= LARGEST_DIGESTED else entry


@contextlib.contextmanager
def _watching(backup: Backup, leases: Leases) -> Iterator[None]:
    """Copies a large file before it is written to, and keeps the time up to which we were here."""
    done = threading.Event()

    def copy(path: str) -> None:
        with contextlib.suppress(OSError):
            files.copy_over(path, backup.pool / backup.name(path))

    def watch() -> None:
        looks = 0
        # A fix may be kept while the command trains on for days.
        while not done.wait(_SECONDS_BETWEEN_LOOKS) and backup.change.stage is ChangeStage.OPEN:
            leases.serve(copy)
            if (looks := looks + 1) % _LOOKS_BETWEEN_BEATS == 0:
                with contextlib.suppress(OSError):
                    os.utime(backup.heartbeat)
                    files.flush([backup.heartbeat])
        leases.close()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _paced(count: Count, control: Control) -> Count:
    """Passes a count on once a second, and raises StepFailed on a cancel."""
    due = time.monotonic() + 1

    def paced(done: int, total: int) -> None:
        nonlocal due
        if control.cancelled:
            raise StepFailed("cancelled")
        if time.monotonic() > due:
            due = time.monotonic() + 1
            count(done, total)

    return paced


def _room_for(entries: Iterable[Entry]) -> int:
    return sum(entry.size + _BLOCK_BYTES for entry in entries)


def _must_store_beside(log: RunLog, scope: Scope) -> bool:
    """Hard links cannot cross filesystems, and a home folder seldom has room for torch."""
    if not scope.is_of_an_installer or mounts.on_one_mount(log.prefix, log.folder):
        return False
    return os.access(log.prefix, os.W_OK)


def _is_in_cache(scope: Scope) -> bool:
    cache = cache_folder().resolve()
    inside = (path.startswith(f"{cache}/") or cache.is_relative_to(path) for path in scope.paths)
    return not scope.is_of_an_installer and all(inside)
