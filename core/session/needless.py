"""Earlier fixes that a later one may have made needless."""

from collections.abc import Iterator
from pathlib import Path

from cudafix.core.model.outcome import Attempt
from cudafix.core.model.plan import PackageChange
from cudafix.core.packages.files import owners_of_file
from cudafix.core.packages.requirements import newly_unmet
from cudafix.core.session.state import KeptFix, SessionState
from cudafix.core.system.reading import parse_version

_LONGEST_REPLAY_SECONDS = 60


def maybe_needless(state: SessionState) -> Iterator[KeptFix]:
    """Those that worked around a package which was then replaced itself, newest first.

    Only another run of the command can tell, so a slow command is left in peace.
    """
    replay = state.latest.replay
    if not replay or replay.timed_out or replay.seconds > _LONGEST_REPLAY_SECONDS:
        return
    moved_later: set[str] = set()
    for kept in state.kept[::-1]:
        changes = _changes(kept.attempt)
        back = {change.name: parse_version(change.before) for change in changes}
        is_superseded = moved_later and moved_later & _blamed(kept) - back.keys()
        if is_superseded and not newly_unmet(state.latest.snapshot, back):
            yield kept
        moved_later |= back.keys()


def _changes(attempt: Attempt) -> list[PackageChange]:
    return [change for step in attempt.steps for change in step.changes]


def _blamed(kept: KeptFix) -> set[str]:
    """The packages that its failure named, or was raised in."""
    seen, details = kept.before, kept.problem.finding.details
    files = (Path(frame.file) for frame in (seen.traceback.frames if seen.traceback else ()))
    owners = (
        each.name
        for file in files
        for each in owners_of_file(seen.snapshot.packages.values(), file)
    )
    return {details.get("package", ""), details.get("importer", ""), *owners}
