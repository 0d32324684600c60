"""`cudafix history` and `cudafix undo`."""

import os
import shlex
import signal
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from cudafix.core.changes import history as runs
from cudafix.core.changes.history import RunRecord
from cudafix.core.changes.saved_variables import saved_edits
from cudafix.core.machine.target import find_target
from cudafix.core.model.errors import BadInput, ExitStatus, NothingToUndo
from cudafix.core.model.fact import known
from cudafix.core.model.units import human_size
from cudafix.tui.output.console import Console
from cudafix.tui.output.json_output import print_json
from cudafix.tui.output.plain_progress import PlainProgress


def history(options: Namespace) -> int:
    console = Console(sys.stderr if options.json else sys.stdout)
    if options.prune is not None:
        _prune(options, console)
    records = runs.list_runs(_prefix(options) if options.python else None)
    size = sum(record.size for record in records)
    if options.json:
        print_json({"runs": [_run_record(record) for record in records], "undo_bytes": size})
    elif options.prune is None:
        for record in records:
            _print_run(console, record)
        hint = "; `cudafix history --prune` frees it" if size else ""
        console.line(f"Undo data takes {human_size(size)}{hint}." if records else "No runs yet.")
    return ExitStatus.OK


def undo(options: Namespace) -> int:
    console = Console(sys.stderr if options.json else sys.stdout)
    try:
        record = runs.find_undoable(options.operand or "", _scope(options))
    except NothingToUndo as nothing:
        console.line(str(nothing), "note: ")
        return _undone(options, None)
    _print_run(console, record)
    if options.dry_run:
        console.line("This is a dry run: the fixes above would be taken back.", "note: ")
        return _undone(options, None)
    if not _confirmed(options, "Put back everything that this run changed?"):
        return ExitStatus.PROBLEM_REMAINS
    edits = saved_edits(record.prefix)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # half an undo serves nobody
    record = runs.undo(record.id, PlainProgress(Console(sys.stderr)).show)
    console.line(f"{record.prefix} is as it was before run {record.id}.", "undone: ", "bold green")
    if names := sorted({edit.name for edit in edits if edit not in saved_edits(record.prefix)}):
        console.prose(
            f"Shells that are open keep their {', '.join(names)}: open a new one.", "note: "
        )
    return _undone(options, record)


def _undone(options: Namespace, record: RunRecord | None) -> int:
    if options.json:
        print_json({"undone": _run_record(record) if record else None})
    return ExitStatus.OK


def _prune(options: Namespace, console: Console) -> None:
    if options.dry_run:
        raise BadInput("--prune has no dry run: `cudafix history` shows what it would free")
    if _confirmed(options, "These runs can then never be undone. Delete their undo data?"):
        pruned = [record for name in options.prune or [""] for record in runs.prune(name)]
        console.line(f"Freed {human_size(sum(record.size for record in pruned))}.")


def _prefix(options: Namespace) -> Path | None:
    target = known(find_target((), options.python, os.environ, Path.cwd()))
    return target.prefix if target else None


def _scope(options: Namespace) -> Path | None:
    """In an environment that has runs of its own, `undo` never reaches into another."""
    prefix = _prefix(options)
    return prefix if options.python or (prefix and runs.list_runs(prefix)) else None


def _confirmed(options: Namespace, question: str) -> bool:
    """The subcommand is itself the order, so a script is not asked."""
    if options.yes or options.json or not (os.isatty(0) and os.isatty(1)):
        return True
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
        place = "" if fix.in_place else ", taken back"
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
