"""Making a change that works smaller: fewer packages, and releases nearer to the installed ones."""

import contextlib
from collections.abc import Mapping, Sequence

from cudafix.core.model.snapshot import Snapshot
from cudafix.core.search import releases
from cudafix.core.search.attempts import SPARE_SECONDS, Attempts, Effect, Standing
from cudafix.core.search.candidates import moving
from cudafix.core.search.changes import Change
from cudafix.core.search.index import Index
from cudafix.core.search.progress import Progress, Stopped


class Shrinker:
    def __init__(
        self, best: Change, before: Standing, attempts: Attempts, progress: Progress
    ) -> None:
        self._best = best
        self._before = before
        self._attempts = attempts
        self._progress = progress

    def shrunk(self, guessed: Sequence[str], snapshot: Snapshot, index: Index) -> Change:
        """Only the bounds on the `guessed` packages may be needless, or further than need be."""
        with contextlib.suppress(Stopped):
            for name in self._fewest(list(guessed)):
                if name in snapshot.packages and name in self._best.moves:
                    self._approach(name, snapshot, index)
        return self._best

    def _fewest(self, names: list[str]) -> list[str]:
        """Drops a half while that works, then a quarter, and at last single packages."""
        parts, progress = 2, self._progress
        while names and len(self._best.bounds) > 1 and progress.spent < progress.state.budget / 2:
            size = -(-len(names) // parts)
            chunks = [names[at : at + size] for at in range(0, len(names), size)]
            if dropped := next(filter(self._works_without, reversed(chunks)), None):
                names, parts = [name for name in names if name not in dropped], max(2, parts - 1)
            elif size == 1:
                break
            else:
                parts *= 2
        return names

    def _approach(self, name: str, snapshot: Snapshot, index: Index) -> None:
        present, working = snapshot.packages[name].version, self._best.moves[name]
        steps = releases.steps_from(index, name, present, newer=working > present)
        between = [e for e in steps if min(present, working) < e.version < max(present, working)]
        low, high = 0, len(between)
        # A release that is older than need be takes things away, so that is worth more time.
        patience = SPARE_SECONDS * (1 if working > present else 2)
        while low < high and self._attempts.has_time(patience):
            middle = (low + high) // 2
            nearer = {**self._best.bounds, **dict(moving(between[middle], present).bounds)}
            low, high = (low, middle) if self._works(nearer) else (middle + 1, high)

    def _works_without(self, names: list[str]) -> bool:
        rest = {name: bound for name, bound in self._best.bounds.items() if name not in names}
        return bool(rest) and self._works(rest)

    def _works(self, bounds: Mapping[str, str]) -> bool:
        """If so, and it is no larger, it becomes the best."""
        change = self._attempts.resolve(bounds)
        if change is None or len(change.moves) > len(self._best.moves):
            return False
        if works := self._attempts.attempt(change, self._before)[0] is Effect.WORKS:
            self._best = change
        return works
