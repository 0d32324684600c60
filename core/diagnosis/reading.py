"""What a clue is taken to mean, and what a rule may look at to decide."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from cudafix.core.diagnosis.clue import Clue
from cudafix.core.model.finding import LoggedStack
from cudafix.core.model.snapshot import Snapshot


@dataclass(frozen=True)
class Reading:
    cause: str
    titles: tuple[str, ...]
    fields: Mapping[str, str]  # details for planners, and whatever else the titles name
    explanation: str = ""  # said before the cause's own
    action: str = ""

    def with_fields(self, **fields: str) -> "Reading":
        stated = {name: text for name, text in fields.items() if text}
        return replace(self, fields={**self.fields, **stated})

    def instead(self, cause: str, *titles: str, explanation: str = "") -> "Reading":
        return Reading(cause, titles, self.fields, explanation)


@dataclass(frozen=True)
class Setting:
    clue: Clue
    stack: LoggedStack  # the log's own facts, completed from the machine where it is the log's
    machine: Snapshot | None  # None unless the log is this machine's
