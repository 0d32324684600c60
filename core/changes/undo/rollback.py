"""Taking fixes back, whether they failed a moment ago, were kept, or were cut off by a crash."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudafix.core.changes import journal, workspace
from cudafix.core.changes.run_log import ChangeStage, FixLog, FixStage, RunLog
from cudafix.core.changes.undo.backup import Backup, Outcome
from cudafix.core.changes.undo.entry import is_bytecode, matches, name_briefly, read_entry
from cudafix.core.changes.undo.later_changes import LaterChanges, broken_by_undoing
from cudafix.core.changes.undo.ownership import record_name, with_doubts
from cudafix.core.changes.undo.restore import Restorer, is_lost
from cudafix.core.model.errors import RollbackIncomplete
from cudafix.core.model.events import Emit, Notice, Progress
from cudafix.core.system import process_tree


class Rollback:
    """Making one touches no file. `perform` moves aside whatever `objections` would name."""

    def __init__(self, log: RunLog, fixes: Sequence[FixLog], *, after_crash: bool) -> None:
        self._log = log
        self._fixes = sorted(fixes, key=lambda fix: -fix.number)
        if any(fix.half_done for fix in fixes):
            self._end_processes()
        self._changes: dict[int, tuple[Backup, Outcome]] = {}
        for change in (change for fix in self._fixes for change in fix.changes_to_revert):
            backup = Backup(log, change)
            self._changes[change.number] = backup, backup.outcome(after_crash=after_crash)

    def objections(self) -> Iterator[str]:
        """Why the user might rather keep things as they are."""
        later = LaterChanges()
        for backup, outcome in self._changes.values():
            later.examine(backup, outcome)
        if later.conflicts:
            yield f"these changed after it: {name_briefly(later.conflicts)}"
        # Half a fix is worth taking back as far as possible. A whole one may be better left whole.
        if self._log.undoing or any(fix.half_done for fix in self._fixes):
            return
        each = [(backup, d) for backup, o in self._changes.values() for d in o.differences]
        if lost := [d.path for backup, d in each if not is_bytecode(d.path) and is_lost(backup, d)]:
            yield f"its copies of these are lost or damaged: {name_briefly(lost)}"
        if broken := broken_by_undoing((d for _, d in each), self._log.began.time):
            yield f"undoing it would break what was installed later: {', '.join(broken)}"

    def finds_its_files(self) -> bool:
        """Whether this is the very environment that the run changed, by the times of its files."""
        return any(
            matches(read_entry(path), after._replace(content=""))
            for _, outcome in self._changes.values()
            for path, _, after, _ in outcome.differences
            if after and after.is_file and (record_name(path) or path in outcome.scope.paths)
        )

    def overlaps(self, other: "Rollback") -> bool:
        """Whether `other` changed a path that this one did, or anything below it."""
        own = self._paths()
        return any(not own.isdisjoint((p, *map(str, Path(p).parents))) for p in other._paths())

    def perform(self, status: str, emit: Emit, *, whole_run: bool = False) -> None:
        log = self._log
        restorer = Restorer(log)
        try:
            if whole_run:
                log.append(journal.UndoBegan())
            for done, fix in enumerate(self._fixes):
                emit(Progress(f"Undoing: {fix.began.title}", done, len(self._fixes)))
                self._roll_back(fix, status, restorer)
            if whole_run:
                log.append(journal.UndoEnded())
        except OSError as error:
            raise RollbackIncomplete(
                f"run {log.id} is only partly rolled back ({error}): "
                f"put that right, then run `cudafix undo {log.id}`"
            ) from error
        finally:
            for folder, paths in restorer.moved.items():
                emit(Notice(f"Moved aside to {folder}, in case it is yours: {name_briefly(paths)}"))
        if left := [name for _, outcome in self._changes.values() for name in outcome.left]:
            emit(Notice(f"Left as it is, since something else changed it: {name_briefly(left)}"))
        if restorer.lost:
            raise RollbackIncomplete(
                f"run {log.id} is rolled back except for files whose copies are lost or damaged: "
                f"reinstall the packages of {name_briefly(restorer.lost)}"
            )

    def _paths(self) -> set[str]:
        return {each.path for _, outcome in self._changes.values() for each in outcome.differences}

    def _end_processes(self) -> None:
        if survivors := process_tree.end_marked(self._log.began.mark):
            pids = ", ".join(map(str, survivors))
            raise RollbackIncomplete(
                f"a step of run {self._log.id} cannot be ended (pid {pids}): "
                f"once it is gone, run `cudafix undo {self._log.id}`"
            )

    def _roll_back(self, fix: FixLog, status: str, restorer: Restorer) -> None:
        log = self._log
        if fix.stage is FixStage.ROLLED_BACK:
            return
        if fix.step and fix.step.fills:
            workspace.discard_if_unfinished(Path(fix.step.fills))
        log.append(journal.RollbackBegan(fix.number, status))
        for change in fix.changes_to_revert:
            backup, outcome = self._changes[change.number]
            if change.stage is ChangeStage.OPEN:
                # On a full disk this fails, and comparing again after a kill gives the same result.
                with contextlib.suppress(OSError):
                    backup.seal(outcome)
            elif log.began.format == 1 and outcome.scope.is_of_an_installer:
                outcome = outcome._replace(differences=with_doubts(outcome.differences))
            restorer.restore(backup, outcome)
            log.append(journal.ChangeReverted(change.number))
        for change in fix.changes:
            change.discard()
        log.append(journal.RollbackEnded(fix.number))
