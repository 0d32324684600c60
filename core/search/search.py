"""Tries candidates in a trial until the probe passes, and then makes the change smaller.

A candidate that leads to another error is a state from which the search can go on. The states
take turns: the further one has got, and the likelier its next candidate, the sooner.
"""

import contextlib
import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cudafix.core.model.experiment import CandidateStatus, TrialEnvironment
from cudafix.core.model.plan import Argv, Decline
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.search import releases
from cudafix.core.search.candidates import Candidate, Candidates, Group, moving, size_of
from cudafix.core.search.changes import Change, Changer
from cudafix.core.search.failure import Failure
from cudafix.core.search.index import Index, index_for
from cudafix.core.search.modules import Modules, held_in, neighbours_of
from cudafix.core.search.needs import Kind, Need, find_need
from cudafix.core.search.probe import Outcome, Probe, reproduce
from cudafix.core.search.progress import Progress, Stopped
from cudafix.core.search.resolver import Unresolvable
from cudafix.core.search.tracebacks import Traceback

_MOST_FAULTS = 8  # in a row
_SPARE_SECONDS = 20  # until then, a nearer release and a second answer are worth a trial
# Added to the rank of a state's candidates.
_LATER, _OTHER, _WORSE = -0.5, 1.5, 2.5
_PUT_OFF = 1.25


@dataclass(frozen=True)
class Answer:
    change: Change
    story: tuple[str, ...]  # a sentence for each fault that it mends
    remaining: Traceback | None = None  # the later error, where the probe still fails
    sizes: Mapping[str, int] = field(default_factory=dict)  # of its wheels


@dataclass(eq=False)
class _State:
    need: Need
    snapshot: Snapshot
    step: int
    bounds: Mapping[str, str] = field(default_factory=dict)
    story: tuple[str, ...] = ()
    handicap: float = 0
    resolved: set[Candidate] = field(default_factory=set)
    put_off: set[Candidate] = field(default_factory=set)
    without_effect: set[Candidate] = field(default_factory=set)


def search(
    failure: Failure, command: Argv, cache: Path, trial: TrialEnvironment, progress: Progress
) -> list[Answer] | Decline:
    """The smallest answer first. With no whole answer, the one that got furthest."""
    snapshot, need = failure.snapshot, failure.need
    index = index_for(snapshot, trial.environ, failure.cwd)
    try:
        if need:
            progress.needing(need.describe(snapshot))
            progress.doing("Asking the package index")
            published = {need.provider, need.importer} - {"", *held_in(snapshot)}
            index.prefetch(published)
        progress.doing("Reproducing the failure in a trial")
        reproduced = reproduce(failure, command, trial, progress.left)
    except Stopped:
        return Decline(progress.summary())
    if reproduced is None:
        reason = "The failure does not show without the whole command, so no release was tried."
        return Decline(reason) if need else []
    probe, outcome = reproduced
    assert outcome.traceback
    need = need or find_need(outcome.traceback, snapshot, failure.modules)
    changer = Changer(snapshot, index, trial, failure.cwd, cache)
    running = _Search(snapshot, probe, index, changer, trial, progress, failure.cwd)
    answers = running.run(need, outcome.step)
    sized = [replace(each, sizes=index.sizes_of(each.change.moves)) for each in answers]
    return sized or Decline(progress.summary())


class _Search:
    def __init__(
        self,
        snapshot: Snapshot,
        probe: Probe,
        index: Index,
        changer: Changer,
        trial: TrialEnvironment,
        progress: Progress,
        cwd: Path,
    ) -> None:
        self._snapshot = snapshot
        self._probe = probe
        self._index = index
        self._trial = trial
        self._progress = progress
        self._cwd = cwd
        self._changer = changer
        self._queue: list[tuple[float, int, _State, Iterator[Group], Sequence[Candidate]]] = []
        self._order = itertools.count()
        self._outcomes: dict[frozenset[str], Outcome | None] = {}
        self._seen: set[str] = set()
        self._imports_before: dict[str, bool] = {}
        self._answers: list[Answer] = []
        self._partial: Answer | None = None

    def run(self, need: Need, step: int) -> list[Answer]:
        self._seen.add(need.traceback.signature)
        self._enter(_State(need, self._snapshot, step))
        with contextlib.suppress(Stopped):
            while self._queue and not self._answers:
                rank, _, state, groups, group = heapq.heappop(self._queue)
                if group:
                    self._push(rank, state, groups, ())
                    self._try_group(rank, state, group)
                    continue
                self._progress.needing(state.need.describe(state.snapshot))
                self._progress.doing("Reading other releases")
                if following := next((each for each in groups if each[1]), None):
                    self._push(state.handicap + following[0], state, groups, following[1])
        answers = sorted(self._answers, key=lambda each: size_of(each.change.moves, self._snapshot))
        return answers or list(filter(None, [self._partial]))

    def _enter(self, state: _State) -> None:
        candidates = Candidates(
            state.need,
            state.snapshot,
            Modules(state.snapshot),
            self._index,
            self._changer.held,
            self._cwd,
            state.without_effect.__contains__,
            self._progress.doing,
        )
        self._push(state.handicap, state, candidates.groups(), ())

    def _push(
        self, rank: float, state: _State, groups: Iterator[Group], group: Sequence[Candidate]
    ) -> None:
        heapq.heappush(self._queue, (rank, next(self._order), state, groups, group))

    def _try_group(self, rank: float, state: _State, group: Sequence[Candidate]) -> None:
        resolved = []
        for candidate in dict.fromkeys(each for each in group if each not in state.resolved):
            state.resolved.add(candidate)
            if change := self._resolve({**state.bounds, **dict(candidate.bounds)}, str(candidate)):
                resolved.append((candidate, change))
            else:
                state.without_effect.add(candidate)
        resolved.sort(key=lambda pair: size_of(pair[1].moves, self._snapshot))
        told = next((each.finding for each in group if each.finding.startswith(",")), "")
        for candidate, change in resolved:
            if self._answers and not (told and self._has_spare_time()):
                return
            if candidate not in state.put_off and self._is_upheaval(change):
                state.put_off.add(candidate)
                state.resolved.remove(candidate)
                self._push(rank + _PUT_OFF, state, iter(()), [candidate])
                continue
            is_new = frozenset(change.pins) not in self._outcomes
            outcome = self._outcome(change, state)
            finding = told if candidate.finding.startswith(",") else candidate.finding
            story = (*state.story, state.need.describe(state.snapshot) + finding)
            if outcome is None or _is_same(outcome, state):
                state.without_effect.add(candidate)
            elif outcome.traceback is None and is_new:
                self._answers.append(Answer(change, story))
                self._shrink(state, candidate)
            elif is_new and not self._answers and self._go_on(state, change, outcome, story):
                return

    def _is_upheaval(self, change: Change) -> bool:
        """It drags other packages along, so a guess that moves less is worth a trial first."""
        dragged = (change.moves.keys() - change.bounds.keys()) & self._snapshot.packages.keys()
        return bool(dragged) and size_of(change.moves, self._snapshot) > 4

    def _resolve(self, bounds: Mapping[str, str], shown: str = "") -> Change | None:
        self._progress.doing(f"Resolving {shown}".strip())
        try:
            change = self._changer.resolve(bounds)
        except Unresolvable as error:
            if shown:
                self._progress.trying(shown[:80])
                self._progress.tried(CandidateStatus.UNRESOLVABLE, str(error)[:200])
            return None
        return change if change.moves else None

    def _outcome(self, change: Change, state: _State) -> Outcome | None:
        """None where it cannot be installed. A neighbour that it breaks counts as a last step."""
        key = frozenset(change.pins)
        if key in self._outcomes:
            return self._outcomes[key]
        progress = self._progress
        progress.trying(str(change))
        if not self._changer.make(change, progress.left()):
            progress.left()
            progress.tried(CandidateStatus.FAILS, "it could not be installed")
            return self._outcomes.setdefault(key, None)
        neighbours = list(neighbours_of(self._snapshot, change.moves))
        beyond = min(state.step, len(self._probe.steps) - 1)
        outcome = self._probe.run(self._trial, self._cwd, progress.left(), neighbours, beyond)
        progress.left()  # a probe that was cut short shows nothing
        broken = {m: outcome.broken[m] for m in self._imported_before(list(outcome.broken))}
        outcome = Outcome(
            outcome.step, outcome.traceback or next(iter(broken.values()), None), broken
        )
        if outcome.traceback is None:
            progress.tried(CandidateStatus.WORKS, change.size)
        elif broken:
            progress.tried(CandidateStatus.FAILS, f"it breaks {', '.join(broken)}")
        elif _is_same(outcome, state):
            progress.tried(CandidateStatus.FAILS, "the same error")
        else:
            is_worse = self._handicap(state, change, outcome) == _WORSE
            status = CandidateStatus.FAILS if is_worse else CandidateStatus.FURTHER
            progress.tried(status, str(outcome.traceback)[:200])
        return self._outcomes.setdefault(key, outcome)

    def _imported_before(self, modules: list[str]) -> list[str]:
        if unknown := [each for each in modules if each not in self._imports_before]:
            self._changer.make(None, 0)
            failed = Probe((), self._probe.path).run(
                self._trial, self._cwd, self._progress.left(), unknown
            )
            self._imports_before |= {each: each not in failed.broken for each in unknown}
        return [each for each in modules if self._imports_before[each]]

    def _handicap(self, state: _State, change: Change, outcome: Outcome) -> float:
        """Two errors in one step are in order where they part in a file that has not changed."""
        if outcome.broken or outcome.step < state.step:
            return _WORSE
        if outcome.step > state.step:
            return _LATER
        assert outcome.traceback
        modules = Modules(state.snapshot)
        old, new = (
            [frame for frame in each.frames if modules.path_of(frame)]
            for each in (state.need.traceback, outcome.traceback)
        )
        for before, now in zip(old, new, strict=False):
            owner = modules.owner_of(before)
            has_moved = owner in change.moves and (
                change.moves[owner] != state.snapshot.packages[owner].version
            )
            if has_moved or (before.file, before.scope) != (now.file, now.scope):
                return _OTHER
            if before.line != now.line:
                return _LATER if now.line > before.line else _WORSE
        return _LATER if state.need.kind is Kind.PACKAGE else _OTHER

    def _go_on(
        self, state: _State, change: Change, outcome: Outcome, story: tuple[str, ...]
    ) -> bool:
        """Makes a state of a new error. True if it is surely a later one."""
        assert outcome.traceback
        handicap = self._handicap(state, change, outcome)
        if handicap == _LATER and outcome.step > state.step:
            self._partial = Answer(change, story, outcome.traceback)
            self._queue.clear()  # nothing that was tried for the earlier step can mend this one
        elif outcome.traceback.signature in self._seen:
            return False
        self._seen.add(outcome.traceback.signature)
        if len(story) < _MOST_FAULTS:
            snapshot = self._changer.snapshot_with(change, self._progress.left())
            need = find_need(outcome.traceback, snapshot, Modules(snapshot))
            total = state.handicap + handicap
            self._enter(_State(need, snapshot, outcome.step, change.bounds, story, total))
        return handicap == _LATER

    def _works(self, bounds: Mapping[str, str], state: _State) -> bool:
        """If so, and it is no larger, it replaces the latest answer."""
        best = self._answers[-1]
        change = self._resolve(bounds)
        if change is None or len(change.moves) > len(best.change.moves):
            return False
        outcome = self._outcome(change, state)
        if outcome and not outcome.traceback:
            self._answers[-1] = replace(best, change=change)
        return bool(outcome and not outcome.traceback)

    def _shrink(self, state: _State, candidate: Candidate) -> None:
        """Halves a change of many packages while it works, then steps back toward the present."""
        names = [name for name, _ in candidate.bounds]
        parts = 2
        while len(names) > 1 and self._progress.spent < self._progress.state.budget / 2:
            size = -(-len(names) // parts)
            chunks = [names[at : at + size] for at in range(0, len(names), size)]
            rests = ([name for name in names if name not in each] for each in reversed(chunks))
            bounds = dict(candidate.bounds)
            works = (
                r
                for r in rests
                if self._works({**state.bounds, **{n: bounds[n] for n in r}}, state)
            )
            if smaller := next(works, None):
                names, parts = smaller, max(2, parts - 1)
            elif size == 1:
                break
            else:
                parts *= 2
        for name in names if not candidate.is_nearest else ():
            self._approach(state, name)

    def _approach(self, state: _State, name: str) -> None:
        working = self._answers[-1].change.moves.get(name)
        if working is None or name not in state.snapshot.packages:
            return
        present = state.snapshot.packages[name].version
        steps = releases.steps_from(self._index, name, present, newer=working > present)
        between = [e for e in steps if min(present, working) < e.version < max(present, working)]
        low, high = 0, len(between)
        while low < high and self._has_spare_time():
            middle = (low + high) // 2
            bounds = {
                **self._answers[-1].change.bounds,
                **dict(moving(between[middle], present).bounds),
            }
            low, high = (low, middle) if self._works(bounds, state) else (middle + 1, high)

    def _has_spare_time(self) -> bool:
        slowest = max(each.seconds for each in self._progress.state.candidates)
        return self._progress.spent + slowest < _SPARE_SECONDS


def _is_same(outcome: Outcome, state: _State) -> bool:
    error = outcome.traceback
    is_alike = error is not None and error.signature == state.need.traceback.signature
    return is_alike and outcome.step == state.step
