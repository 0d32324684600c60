"""Files set aside before a change, and the list of what the change then did to them.

Everything in scope is saved, since an installer may touch more than it was asked to. Small files
are copied, which withstands edits in place. Large ones are hard-linked, which costs no space.
"""

import contextlib
import dataclasses
import errno
import filecmp
import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cudafix.core.changes.journal import require_known_format
from cudafix.core.changes.undo import bytecode
from cudafix.core.changes.undo.entry import (
    Difference,
    Entry,
    digest,
    read_entry,
    same_content,
    with_digest,
)
from cudafix.core.changes.undo.forecast import Forecast
from cudafix.core.changes.undo.scope import Scope
from cudafix.core.model.errors import StepFailed, UnreadableRecord
from cudafix.core.system import files, mounts
from cudafix.core.system.folders import make_private
from cudafix.core.system.process import Control

FORMAT = 1
_BLOCK_BYTES = 4096
_SECONDS_BETWEEN_BEATS = 0.25


class Checkpoint:
    def __init__(self, store: Path) -> None:
        self._store = store
        self._saved = store / "files"
        self._before = store / "before.json"
        self._differences = store / "differences.json"
        self._heartbeat = store / "heartbeat"

    def save(self, scope: Scope, forecast: Forecast, control: Control) -> None:
        entries = scope.scan()
        present = {path: entry for path, entry in entries.items() if entry.is_file}
        linking = bool(scope.trees) and mounts.links_are_cheap(self._store)
        copied = {path for path, e in present.items() if _needs_copy(path, e, forecast, linking)}
        if forecast.overwrites_unknown_files:
            # With no room to copy all, links have to do: undo then names what was overwritten.
            if files.has_space(self._store, 2 * _room_for(present.values())):
                copied = set(present)
        room = _room_for(present[path] for path in copied) + forecast.growth
        files.require_space(self._store, room, "for the change and its undo")
        make_private(self._saved)
        for path, entry in present.items():
            if control.cancelled:
                raise StepFailed("cancelled")
            if path in copied:
                self._copy(path)
            elif linking and not self._link(path) and _needs_copy(path, entry, forecast, False):
                self._copy(path)
        self._heartbeat.touch(0o600)
        self._write(self._before, scope, entries=entries)

    @contextlib.contextmanager
    def beating(self) -> Iterator[None]:
        """Keeps the time up to which changes are ours, in case this process is killed."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(_SECONDS_BETWEEN_BEATS):
                with contextlib.suppress(OSError):
                    os.utime(self._heartbeat)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def last_beat(self) -> int:
        return self._heartbeat.stat().st_mtime_ns

    def compare(self) -> tuple[Scope, list[Difference]]:
        """The scope as it is now against what was saved."""
        with self._reading(self._before) as (scope, stored):
            before = {path: Entry(*fields) for path, fields in stored["entries"].items()}
        now = scope.scan()
        changed = {p for p in before.keys() | now.keys() if self._differs(p, before, now)}
        # Later use would overwrite the bytecode of a changed source, so that is kept too.
        changed |= {
            p for p in before if bytecode.is_bytecode(p) and bytecode.source_of(p) in changed
        }
        return scope, [
            Difference(p, with_digest(before.get(p), self.saved(p)), with_digest(now.get(p), p))
            for p in sorted(changed)
        ]

    def seal(self, scope: Scope, differences: list[Difference]) -> None:
        self._write(self._differences, scope, differences=differences)

    def sealed(self) -> tuple[Scope, list[Difference]]:
        with self._reading(self._differences) as (scope, stored):
            return scope, [
                Difference(path, before and Entry(*before), after and Entry(*after))
                for path, before, after in stored["differences"]
            ]

    def keep_only(self, differences: list[Difference]) -> None:
        needed = {self.saved(difference.path) for difference in differences}
        for name in os.listdir(self._saved):
            if (saved := f"{self._saved}/{name}") not in needed:
                os.unlink(saved)
        self._before.unlink(missing_ok=True)

    def saved(self, path: str) -> str:
        return f"{self._saved}/{digest(os.fsencode(path))}"

    def holds(self, path: str, before: Entry) -> bool:
        """Whether the saved file is there, and nobody wrote to it through another link."""
        saved = with_digest(read_entry(self.saved(path)), self.saved(path))
        if saved is None or (saved.inode == before.inode and saved.modified != before.modified):
            return False
        return same_content(saved, before)

    def _copy(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            files.copy_exactly(path, self.saved(path))

    def _link(self, path: str) -> bool:
        try:
            os.link(path, self.saved(path))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            return False
        return True

    def _differs(self, path: str, before: Mapping[str, Entry], now: Mapping[str, Entry]) -> bool:
        old, new = before.get(path), now.get(path)
        if old is None or new is None or (old.mode, old.content) != (new.mode, new.content):
            return True
        if old == new or not old.is_file:
            return False
        if (old.size, old.modified) != (new.size, new.modified):
            return True
        # conda and uv keep a package's own file times, so equal times prove little.
        saved = self.saved(path)
        if not os.path.exists(saved) or os.path.samefile(saved, path):
            return False
        return not filecmp.cmp(saved, path, shallow=False)

    def _write(self, path: Path, scope: Scope, **content: object) -> None:
        stored = {"format": FORMAT, "scope": dataclasses.asdict(scope), **content}
        files.write_whole(path, json.dumps(stored).encode())

    @contextlib.contextmanager
    def _reading(self, path: Path) -> Iterator[tuple[Scope, Any]]:
        try:
            stored = json.loads(path.read_bytes())
            require_known_format(stored["format"], FORMAT, path)
            yield Scope(**{name: tuple(paths) for name, paths in stored["scope"].items()}), stored
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise UnreadableRecord(f"the undo data in {path} is missing or damaged") from error


def _room_for(entries: Iterable[Entry]) -> int:
    return sum(entry.size + _BLOCK_BYTES for entry in entries)


def _needs_copy(path: str, entry: Entry, forecast: Forecast, linking: bool) -> bool:
    if not linking:
        return entry.is_small or forecast.only is None or path in forecast.only
    # Python replaces bytecode whole, so a link to it is safe.
    return path in forecast.overwritten or (entry.is_small and not bytecode.is_bytecode(path))
