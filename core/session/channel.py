"""Where the loop and its views meet: events go out, and intents come in from any thread."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cudafix.core.model.events import (
    Answered,
    Apply,
    Approve,
    ApproveStep,
    ApproveSubmission,
    Cancel,
    ChooseNext,
    ChooseRecovery,
    Emit,
    Event,
    Intent,
    Keep,
    Progress,
    Question,
    Quit,
    Recover,
    Replay,
    SetDryRun,
    Skip,
    TypeText,
    Undo,
)
from cudafix.core.system.process import Control

_ANSWERS: dict[type, tuple[type, ...]] = {
    ChooseNext: (Apply, Replay, Undo),
    ApproveStep: (Approve, Skip, Cancel),
    ApproveSubmission: (Approve, Cancel),
    ChooseRecovery: (Recover,),
}
_POLL_SECONDS = 0.2
# A half-approved fix holds the environment, so it cannot wait for ever for a user who has gone.
_PATIENCE_SECONDS = 24 * 3600


@contextmanager
def told_if_slow(label: str, emit: Emit) -> Iterator[None]:
    """A wait of over a second says what it is for."""
    timer = threading.Timer(1, emit, [Progress(label)])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


class Channel:
    def __init__(
        self, *listeners: Emit, dry_run: bool, is_watched: Callable[[], bool] = lambda: True
    ) -> None:
        self.dry_run = dry_run
        self.quitting = False
        self._listeners = listeners
        self._is_watched = is_watched
        self._answers: queue.SimpleQueue[Intent] = queue.SimpleQueue()
        self._expected: tuple[type, ...] = ()
        self._control = Control()
        self._accepted: threading.Event | None = None
        self._emitting = threading.Lock()

    def emit(self, event: Event) -> None:
        with self._emitting:
            for listener in self._listeners:
                listener(event)

    def deliver(self, intent: Intent) -> None:
        """An answer to no open question is dropped, so a doubled key approves nothing more."""
        match intent:
            case SetDryRun(on):
                self.dry_run = on
            case TypeText(text):
                self._control.type(text)
            case Quit():
                self.quitting = True
                self._control.cancel()
            case Keep(stop) if accepted := self._accepted:
                accepted.set()
                if stop:
                    self._control.cancel()
            case Cancel():
                self._control.cancel()
        if self._expected and isinstance(intent, (*self._expected, Quit)):
            self._expected = ()
            self._answers.put(intent)

    def ask(self, question: Question) -> Intent:
        patience = _PATIENCE_SECONDS if isinstance(question, ApproveStep) else 0
        self._answers = queue.SimpleQueue()
        self._expected = _ANSWERS[type(question)]
        self.emit(question)
        answer = self._wait(patience)
        self._expected = ()
        self.emit(Answered())
        return answer

    @contextmanager
    def cancellable(self) -> Iterator[Control]:
        """One piece of work. A Cancel from before it began does not reach it."""
        self._control = Control()
        if self.quitting:
            self._control.cancel()
        yield self._control

    @contextmanager
    def proving(self) -> Iterator[threading.Event]:
        """The event is set if the user says meanwhile that the fix works."""
        self._accepted = threading.Event()
        try:
            yield self._accepted
        finally:
            self._accepted = None

    def _wait(self, patience: float) -> Intent:
        alone = 0.0
        while not self.quitting and alone <= patience:
            try:
                return self._answers.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                alone = 0 if self._is_watched() else alone + _POLL_SECONDS
        self.quitting = True
        return Quit()
