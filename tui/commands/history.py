"""`cudafix history` and `cudafix undo`."""

import os
import shlex
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from cudafix.core.changes import history as runs
from cudafix.core.changes.history import RunRecord, RunState
from cudafix.core.changes.saved_variables import saved_edits
from cudafix.core.machine.target import find_target
from cudafix.core.model.errors import BadInput, ExitStatus, NothingToUndo, UndoRefused
from cudafix.core.model.fact import known
from cudafix.core.model.units import human_size
from cudafix.core.session import transcripts
from cudafix.tui.output.console import Console
from cudafix.tui.output.json_output import print_json
from cudafix.tui.output.plain_progress import PlainProgress

_GOOD = "bold green"
_FORMS: tuple[Literal["script", "dockerfile"], ...] = ("script", "dockerfile")


def history(options: Namespace) -> int:
    console = Console(sys.stderr if options.json else sys.stdout)
    if options.save_script or options.save_dockerfile:
        return _save(options)
    if options.prune is not None:
        _prune(options, console)
    if options.operand:
        records: Sequence[RunRecord] = [runs.named_run(options.operand)]
    else:
        records = _this_environment_first(options)
    size, output = sum(record.size for record in records), transcripts.disk_use()
    if options.json:
        listed = [_run_record(record) for record in records]
        print_json({"runs": listed, "undo_bytes": size, "output_bytes": output})
    elif options.prune is None:
        for record in records:
            _print_run(console, record)
        if not records:
            console.line("No runs yet.")
        if size or output:
            console.prose(
                f"Undo data takes {human_size(size)}, and saved output {human_size(output)}. "
                "`cudafix history --prune` frees both."
            )
    return ExitStatus.OK


def undo(options: Namespace) -> int:
    console = Console(sys.stderr if options.json else sys.stdout)
    try:
        record, prefix = _chosen_run(options)
    except NothingToUndo as nothing:
        console.prose(str(nothing), "note: ")
        return _undone(options, None)
    _print_run(console, record)
    if options.dry_run:
        console.line("This is a dry run: the fixes above would be undone.", "note: ")
        return _undone(options, None)
    if _can_ask(options) and not _agrees("Put back everything that this run changed?"):
        return ExitStatus.PROBLEM_REMAINS
    edits = saved_edits(prefix or record.prefix)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # half an undo serves nobody
    show = PlainProgress(Console(sys.stderr)).show
    try:
        record = runs.undo(record.id, show, prefix, force=options.force)
    except runs.UndoObjection as objection:
        if not _can_ask(options):
            raise
        console.prose(f"Since this run, things have changed: {objection.reasons}.", "warning: ")
        if not _agrees("Undo it all the same, and move aside whatever is in the way?"):
            return ExitStatus.PROBLEM_REMAINS
        record = runs.undo(record.id, show, prefix, force=True)
    console.line(f"The changes of run {record.id} are out of {record.prefix}.", "undone: ", _GOOD)
    if names := sorted({edit.name for edit in edits if edit not in saved_edits(record.prefix)}):
        console.prose(
            f"Shells that are open keep their {', '.join(names)}: open a new one.", "note: "
        )
    return _undone(options, record)


def _chosen_run(options: Namespace) -> tuple[RunRecord, Path | None]:
    """With the only environment that may be changed, unless naming the run has named it."""
    prefix = _prefix(options)
    if options.operand:
        record = runs.find_undoable(options.operand)
        in_place = record.prefix.is_absolute() and record.prefix.exists()
        return record, None if in_place and not options.python else prefix
    if prefix and any(_is_undoable(each) for each in runs.list_runs(prefix)):
        return runs.find_undoable("", prefix), prefix
    others = [each for each in runs.list_runs() if _is_undoable(each)]
    if from_here := _started_here(options, others):
        return from_here[0], None
    message = f"there is nothing to undo in {prefix}" if prefix else "there is nothing to undo"
    if others:
        last = others[0]
        where = "" if last.prefix.exists() else ", which is gone. If it was moved here"
        message += f". Run {last.id} changed {last.prefix}{where}: `cudafix undo {last.id}`"
    # With no environment chosen, a script most likely meant that run, and must hear of it.
    raise (UndoRefused if others and not _is_chosen(options) else NothingToUndo)(message)


def _started_here(options: Namespace, records: Sequence[RunRecord]) -> Sequence[RunRecord]:
    """With no environment active or named, these runs' commands have named one."""
    here = Path.cwd()
    near = (each for each in records if each.cwd == here or each.prefix.parent == here)
    return () if _is_chosen(options) else [each for each in near if each.prefix.exists()]


def _is_chosen(options: Namespace) -> bool:
    return any((options.python, *map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX"))))


def _is_undoable(record: RunRecord) -> bool:
    return record.can_undo or record.state in (RunState.RUNNING, RunState.UNREADABLE)


def _this_environment_first(options: Namespace) -> list[RunRecord]:
    prefix = _prefix(options)
    own = runs.list_runs(prefix) if prefix else ()
    ids = {record.id for record in own}
    return [*own, *(each for each in runs.list_runs() if not (options.python or each.id in ids))]


def _undone(options: Namespace, record: RunRecord | None) -> int:
    if options.json:
        print_json({"undone": _run_record(record) if record else None})
    return ExitStatus.OK


def _save(options: Namespace) -> int:
    kept = (RunState.APPLIED, RunState.PRUNED)
    runs_here = runs.list_runs(_prefix(options)) or _started_here(options, runs.list_runs())
    run_id = options.operand or next((each.id for each in runs_here if each.state in kept), "")
    if not run_id:
        raise BadInput("no fix is in place in this environment: name a run of `cudafix history`")
    for path, form in zip((options.save_script, options.save_dockerfile), _FORMS, strict=True):
        if path:
            text = runs.exported(run_id, form)
            try:
                path.write_bytes(os.fsencode(text))
            except OSError as error:
                raise BadInput(f"the fix cannot be saved to {path}: {error.strerror}") from error
            Console(sys.stderr).line(f"The fixes of run {run_id} are in {path}.", "saved: ")
    return ExitStatus.OK


def _prune(options: Namespace, console: Console) -> None:
    if options.dry_run:
        raise BadInput("--prune has no dry run: `cudafix history` shows what it would free")
    question = "These runs can then never be undone. Delete their undo data?"
    if not _can_ask(options) or _agrees(question):
        names = [*options.prune, *filter(None, [options.operand])]
        freed = sum(record.size for name in names or [""] for record in runs.prune(name))
        console.line(f"Freed {human_size(freed + (0 if names else transcripts.prune()))}.")


def _prefix(options: Namespace) -> Path | None:
    target = known(find_target((), options.python, os.environ, Path.cwd()))
    return target.prefix if target else None


def _can_ask(options: Namespace) -> bool:
    """The subcommand is itself the order, so a script is not asked."""
    return not (options.yes or options.json) and os.isatty(0) and os.isatty(1)


def _agrees(question: str) -> bool:
    Console(sys.stdout).prompt(f"{question} [y/N] ")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _print_run(console: Console, record: RunRecord) -> None:
    size = f", {human_size(record.size)} of undo data" if record.size else ""
    console.line(
        f"{record.started:%Y-%m-%d %H:%M}  {record.state.value}{size}", f"{record.id}  ", "bold"
    )
    if record.prefix != Path():
        console.line(f"    in {record.prefix}")
    if record.command:
        console.line(f"    $ {shlex.join(record.command)}")
    for fix in record.fixes:
        place = "" if fix.in_place else ", undone"
        console.prose(f"{fix.title} [{fix.status or 'unfinished'}{place}]", "    - ")
    if record.description:
        console.prose(record.description, "    ")


def _run_record(record: RunRecord) -> dict[str, Any]:
    return {
        "id": record.id,
        "started": record.started.isoformat(timespec="seconds"),
        "state": record.state.value,
        "environment": str(record.prefix),
        "command": record.command,
        "verdict": record.verdict or None,
        "undo_bytes": record.size,
        "description": record.description,
        "fixes": [
            {
                "id": f.plan_id,
                "title": f.title,
                "cause": f.cause,
                "status": f.status,
                "in_place": f.in_place,
            }
            for f in record.fixes
        ],
    }
