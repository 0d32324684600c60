"""Taking fixes back, whether they failed a moment ago, were kept, or were cut off by a crash."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cudafix.core.changes import journal, workspace
from cudafix.core.changes.run_log import Change, ChangeStage, FixLog, FixStage, RunLog
from cudafix.core.changes.undo import bytecode, later_changes, reversible
from cudafix.core.changes.undo.checkpoint import Checkpoint
from cudafix.core.changes.undo.entry import Difference
from cudafix.core.changes.undo.restore import is_lost, restore
from cudafix.core.changes.undo.scope import Scope
from cudafix.core.model.errors import RollbackIncomplete, UndoRefused
from cudafix.core.model.events import Emit, Progress
from cudafix.core.system import process_tree


@dataclass(frozen=True)
class _Reversal:
    change: Change
    scope: Scope
    differences: list[Difference]


class Rollback:
    """Making one checks that it can be done, and raises UndoRefused if not. `perform` does it."""

    def __init__(self, log: RunLog, fixes: Sequence[FixLog], *, after_crash: bool) -> None:
        self._log = log
        self._fixes = sorted(fixes, key=lambda fix: -fix.number)
        self._changed_since: list[str] = []
        if any(fix.half_done for fix in fixes):
            self._end_processes()
        if log.in_effect and not log.prefix.is_dir():
            raise self._refusal(f"{log.prefix} no longer exists")
        self._reversals = {
            change.number: self._reversal(change, after_crash)
            for fix in self._fixes
            for change in fix.changes_to_revert
        }
        self._check()

    def perform(self, status: str, emit: Emit, *, whole_run: bool = False) -> None:
        log = self._log
        lost = []
        try:
            if whole_run:
                log.append(journal.UndoBegan())
            for done, fix in enumerate(self._fixes):
                emit(Progress(f"Taking back: {fix.began.title}", done, len(self._fixes)))
                lost += self._roll_back(fix, status)
            if whole_run:
                log.append(journal.UndoEnded())
        except OSError as error:
            raise RollbackIncomplete(
                f"run {log.id} is only partly rolled back ({error}): "
                f"mend that, then run `cudafix undo {log.id}`"
            ) from error
        if lost:
            raise RollbackIncomplete(
                f"run {log.id} is rolled back except for files that were overwritten in place: "
                f"reinstall the packages of {later_changes.name_briefly(lost)}"
            )

    def _end_processes(self) -> None:
        if survivors := process_tree.end_marked(self._log.began.mark):
            pids = ", ".join(map(str, survivors))
            raise RollbackIncomplete(
                f"a step of run {self._log.id} cannot be ended (pid {pids}): "
                f"once it is gone, run `cudafix undo {self._log.id}`"
            )

    def _reversal(self, change: Change, after_crash: bool) -> _Reversal:
        checkpoint = Checkpoint(change.store)
        if change.stage is ChangeStage.SEALED:
            return _Reversal(change, *checkpoint.sealed())
        scope, differences = checkpoint.compare()
        if after_crash:
            differences, since = later_changes.split_at(checkpoint.last_beat(), differences)
            self._changed_since += since
        return _Reversal(change, scope, differences)

    def _check(self) -> None:
        reversals = self._reversals.values()
        overwritten = later_changes.conflicts(each.differences for each in reversals)
        if paths := self._changed_since + overwritten:
            raise self._refusal(f"these changed after it: {later_changes.name_briefly(paths)}")
        # Half a fix is worth taking back as far as possible. A whole one is better left whole.
        if not any(fix.half_done for fix in self._fixes) and not self._log.undoing:
            if lost := [path for each in reversals for path in _lost_paths(each)]:
                raise self._refusal(
                    f"its copies of these are lost: {later_changes.name_briefly(lost)}"
                )

    def _refusal(self, reason: str) -> UndoRefused:
        return UndoRefused(f"run {self._log.id} was left as it is, because {reason}")

    def _roll_back(self, fix: FixLog, status: str) -> list[str]:
        if fix.stage is FixStage.ROLLED_BACK:
            return []
        if fix.step and fix.step.fills:
            workspace.discard_if_unfinished(Path(fix.step.fills))
        self._log.append(journal.RollbackBegan(fix.number, status))
        reversals = [self._reversals[change.number] for change in fix.changes_to_revert]
        lost = [path for reversal in reversals for path in self._revert(reversal, fix)]
        for change in fix.changes:
            reversible.discard_store(change)
        self._log.append(journal.RollbackEnded(fix.number))
        return lost

    def _revert(self, reversal: _Reversal, fix: FixLog) -> list[str]:
        change = reversal.change
        if change.stage is ChangeStage.OPEN:
            # On a full disk this fails, and comparing again after a kill gives the same result.
            with contextlib.suppress(OSError):
                reversible.seal(self._log, reversal.scope, reversal.differences)
        lost = restore(Checkpoint(change.store), reversal.differences)
        bytecode.remove_written_since(fix.began.time, reversal.scope)
        self._log.append(journal.ChangeReverted(change.number))
        return lost


def _lost_paths(reversal: _Reversal) -> list[str]:
    checkpoint = Checkpoint(reversal.change.store)
    lost = (each.path for each in reversal.differences if is_lost(checkpoint, each))
    return [path for path in lost if not bytecode.is_bytecode(path)]
