"""One faulty rule must not end the run."""

from collections.abc import Callable
from typing import TypeVar

from cudafix.core.model.events import Emit, Notice

T = TypeVar("T")


def refined(value: T, rule: Callable[[T], T], name: str, emit: Emit) -> T:
    """What the rule makes of the value, or the value as it was, with a warning, if it raises."""
    try:
        return rule(value)
    except Exception as error:
        emit(Notice(f"The rule {name} failed and was passed over: {error!r}", warning=True))
        return value
