"""The traceback behind a finding, read once for all the planners that look at it."""

from cudafix.core.search.failure import Failure, read_failure
from cudafix.core.session.situation import Situation

_latest: tuple[Situation, Failure | None] | None = None


def failure_of(situation: Situation) -> Failure | None:
    global _latest
    if _latest is None or _latest[0] is not situation:
        where = (situation.snapshot, situation.command, situation.cwd)
        _latest = situation, read_failure(situation.finding, situation.logs, *where)
    return _latest[1]
