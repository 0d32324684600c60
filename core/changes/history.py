"""Past runs: listing them, undoing them, recovering those that died, and pruning their data."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from pathlib import Path

from cudafix.core.changes import journal
from cudafix.core.changes.lock import EnvironmentLock, holder_of
from cudafix.core.changes.run_log import FixLog, FixStage, RunLog, runs_folder
from cudafix.core.changes.undo.reversible import discard_store
from cudafix.core.changes.undo.rollback import Rollback
from cudafix.core.model.errors import (
    BadInput,
    CudafixError,
    NothingToUndo,
    UndoRefused,
    UnreadableRecord,
)
from cudafix.core.model.events import Emit
from cudafix.core.model.plan import Argv

_INTERRUPTED = "interrupted"


class RunState(str, Enum):
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    APPLIED = "applied"
    UNCHANGED = "unchanged"  # every fix was rolled back, or changed no file
    UNDONE = "undone"
    PRUNED = "pruned"  # its changes stay, and can no longer be undone
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class FixRecord:
    cause: str
    plan_id: str
    title: str
    status: str  # a FixStatus value, "interrupted", or empty while it has not ended
    in_place: bool


@dataclass(frozen=True)
class RunRecord:
    id: str
    started: datetime
    state: RunState
    prefix: Path = Path()
    command: Argv = ()  # with secrets hidden
    cwd: Path = Path()
    fixes: tuple[FixRecord, ...] = ()
    verdict: str = ""  # a Verdict value, or empty
    size: int = 0  # bytes that pruning would free
    description: str = ""  # what was interrupted, or why the journal cannot be read

    @property
    def can_undo(self) -> bool:
        return self.state in (RunState.APPLIED, RunState.INTERRUPTED)


def list_runs(prefix: Path | None = None) -> tuple[RunRecord, ...]:
    """Newest first. A run that cannot be read is listed for every environment."""
    records = []
    for folder in _run_folders():
        try:
            log = RunLog.read(folder)
        except UnreadableRecord as error:
            started = datetime.fromtimestamp(folder.stat().st_mtime).astimezone()
            records.append(
                RunRecord(folder.name, started, RunState.UNREADABLE, description=str(error))
            )
        else:
            if log and _is_about(log, prefix):
                records.append(_record(log))
    return tuple(sorted(records, key=lambda record: record.started, reverse=True))


def interrupted_runs(prefix: Path) -> tuple[RunRecord, ...]:
    unsettled = (_record(log) for log in _logs(prefix) if log.unsettled)
    return tuple(record for record in unsettled if record.state is RunState.INTERRUPTED)


def require_settled(prefix: Path) -> None:
    """A new fix on top of half a fix would make both impossible to undo."""
    for log in _logs(prefix):
        if not log.pruned and any(fix.half_done and fix.changes_to_revert for fix in log.fixes):
            raise CudafixError(f"run {log.id} is half done: run `cudafix undo {log.id}` first")


def find_undoable(run_id: str = "", prefix: Path | None = None) -> RunRecord:
    """The named run, or else the last one that has something to undo."""
    if run_id:
        record = _record(_read(run_id))
    else:
        settled = (RunState.UNCHANGED, RunState.UNDONE, RunState.PRUNED)
        found = next((each for each in list_runs(prefix) if each.state not in settled), None)
        if found is None:
            raise NothingToUndo("there is nothing to undo")
        record = found
    if record.state is RunState.UNREADABLE:
        # Passing over it would undo an older run than the user means.
        raise UnreadableRecord(record.description)
    if record.state is RunState.PRUNED:
        raise UndoRefused(f"run {record.id} cannot be undone: its undo data was pruned")
    if not record.can_undo and record.state is not RunState.RUNNING:
        raise NothingToUndo(f"run {record.id} has nothing to undo: it is {record.state.value}")
    return record


def undo(run_id: str, emit: Emit, prefix: Path | None = None) -> RunRecord:
    """Put back all that a run changed. Raises UndoRefused, having touched nothing, if it cannot."""
    with _holding(find_undoable(run_id, prefix).id, "cudafix undo") as log:
        _take_back(log, emit, whole_run=True)
    return _record(log)


def recover(run_id: str, emit: Emit) -> RunRecord:
    """Roll back only the fix that a crash left half done, so that the repair can go on."""
    with _holding(run_id, "cudafix") as log:
        _take_back(log, emit, whole_run=log.undoing)
        if not log.verdict:
            log.append(journal.RunEnded(_INTERRUPTED))
    return _record(log)


def prune(run_id: str = "", *, older_than: timedelta = timedelta()) -> tuple[RunRecord, ...]:
    """Delete undo data, and return the runs as they were. An interrupted run must be named."""
    if run_id:
        chosen = [_record(_read(run_id))]
    else:
        limit = datetime.now().astimezone() - older_than
        busy = (RunState.RUNNING, RunState.INTERRUPTED, RunState.UNREADABLE)
        idle = (each for each in list_runs() if each.state not in busy and each.started <= limit)
        chosen = [each for each in idle if each.size and not holder_of(each.prefix)]
    for record in chosen:
        with _holding(record.id, "cudafix history") as log:
            if log.in_effect or log.unsettled:
                log.append(journal.Pruned())
            _discard_data(log)
    return tuple(chosen)


def disk_use() -> int:
    return sum(record.size for record in list_runs())


def _take_back(log: RunLog, emit: Emit, *, whole_run: bool) -> None:
    fixes = [fix for fix in log.fixes if whole_run or fix.half_done]
    Rollback(log, fixes, after_crash=True).perform(_INTERRUPTED, emit, whole_run=whole_run)
    if not log.in_effect:
        _discard_data(log)


def _discard_data(log: RunLog) -> None:
    for change in log.changes:
        discard_store(change)
    log.release_reserve()


@contextlib.contextmanager
def _holding(run_id: str, purpose: str) -> Iterator[RunLog]:
    try:
        with contextlib.closing(EnvironmentLock(_read(run_id).prefix, run_id, purpose)):
            yield _read(run_id)  # it may have grown before the lock was ours
    except OSError as error:
        raise CudafixError(f"run {run_id} could not be handled: {error}") from error


def _run_folders() -> list[Path]:
    return [folder for folder in runs_folder().glob("*") if folder.is_dir()]


def _logs(prefix: Path) -> Iterator[RunLog]:
    for folder in sorted(_run_folders(), reverse=True):
        with contextlib.suppress(UnreadableRecord):
            if (log := RunLog.read(folder)) and _is_about(log, prefix):
                yield log


def _read(run_id: str) -> RunLog:
    """Either end of an id will do, if only one run has it."""
    named = [f for f in _run_folders() if f.name.startswith(run_id) or f.name.endswith(run_id)]
    if len(named) > 1:
        raise BadInput(f"{len(named)} runs match {run_id}: give the whole id")
    log = RunLog.read(named[0]) if named else None
    if log is None:
        raise BadInput(f"there is no run {run_id}: `cudafix history` lists them")
    return log


def _is_about(log: RunLog, prefix: Path | None) -> bool:
    return prefix is None or log.prefix == prefix.resolve()


def _record(log: RunLog) -> RunRecord:
    state = _state(log)
    return RunRecord(
        id=log.id,
        started=log.started,
        state=state,
        prefix=log.prefix,
        command=log.began.command,
        cwd=Path(log.began.cwd),
        fixes=tuple(map(_fix_record, log.fixes)),
        verdict="" if log.verdict == _INTERRUPTED else log.verdict,
        size=sum(_bytes_freed(change.store) for change in log.changes),
        description=_where_it_stopped(log) if state is RunState.INTERRUPTED else "",
    )


def _fix_record(fix: FixLog) -> FixRecord:
    in_place = fix.stage is not FixStage.ROLLED_BACK
    return FixRecord(fix.began.cause, fix.began.plan, fix.began.title, fix.status, in_place)


def _state(log: RunLog) -> RunState:
    if log.pruned:
        return RunState.PRUNED
    if (holder := holder_of(log.prefix)) and holder.run_id == log.id:
        return RunState.RUNNING
    if log.unsettled:
        return RunState.INTERRUPTED
    if log.in_effect:
        return RunState.APPLIED
    return RunState.UNDONE if log.undone else RunState.UNCHANGED


def _where_it_stopped(log: RunLog) -> str:
    fix = next((fix for fix in reversed(log.fixes) if fix.half_done), None)
    if log.undoing:
        return "It stopped while being undone."
    if fix is None:
        return "It stopped between two fixes, before the command passed."
    if fix.stage is FixStage.ROLLING_BACK:
        return f"It stopped while rolling back '{fix.began.title}'."
    step = f", at the step '{fix.step.title}'" if fix.step else ""
    return f"It stopped during '{fix.began.title}'{step}."


def _bytes_freed(store: Path) -> int:
    """A file that a package cache or another environment also links takes no room of its own."""
    total = 0
    for folder, _, names in os.walk(store):
        for name in names:
            with contextlib.suppress(OSError):
                found = os.lstat(f"{folder}/{name}")
                total += found.st_size if found.st_nlink == 1 else 0
    return total
