"""The catalogue of causes, and the one way to make a finding from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from cudafix.core.data.files import read_table
from cudafix.core.model.errors import BadInput
from cudafix.core.model.finding import Confirmation, Detail, Evidence, Finding

_TABLES = ("building", "installing", "importing", "device", "running", "unnamed")


@dataclass(frozen=True)
class Cause:
    id: str
    stage: str  # a heading for lists of causes
    before_import: bool  # it stops a build or an install
    summary: str
    explanation: str  # paragraphs, for `cudafix explain`
    next_action: str
    cautions: tuple[str, ...] = ()  # common advice that does harm

    @property
    def first_paragraph(self) -> str:
        return self.explanation.partition("\n\n")[0]


def _unwrap(text: str) -> str:
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in text.strip().split("\n\n"))


def _read_causes() -> dict[str, Cause]:
    tables = (read_table("cudafix.core.diagnosis.catalogue", f"{name}.toml") for name in _TABLES)
    return {
        cause: Cause(
            id=cause,
            stage=table["stage"],
            before_import=table.get("before_import", False),
            summary=entry["summary"],
            explanation=_unwrap(entry["explain"]),
            next_action=entry["next"],
            cautions=tuple(entry.get("cautions", ())),
        )
        for table in tables
        for cause, entry in table["cause"].items()
    }


CAUSES: Mapping[str, Cause] = MappingProxyType(_read_causes())


def describe(cause: str) -> Cause:
    """Raises BadInput, naming the nearest id, for a cause that does not exist."""
    if cause in CAUSES:
        return CAUSES[cause]
    from difflib import get_close_matches

    nearest = get_close_matches(cause, CAUSES, n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]}?" if nearest else "`cudafix explain` lists them all."
    raise BadInput(f"There is no cause called {cause!r}. {hint}")


def make_finding(
    cause: str,
    title: str = "",
    details: Mapping[Detail, str] | None = None,
    *,
    explanation: str = "",
    next_action: str = "",
    evidence: Sequence[Evidence] = (),
    confirmation: Confirmation = Confirmation.CONFIRMED,
) -> Finding:
    """A finding whose unstated parts come from the catalogue.

    It counts as confirmed unless told otherwise, as suits one that was read off the machine.
    """
    entry = CAUSES[cause]
    return Finding(
        cause=cause,
        title=title or entry.summary,
        explanation=explanation or entry.first_paragraph,
        next_action=next_action or entry.next_action,
        cautions=entry.cautions,
        evidence=tuple(evidence),
        details=dict(details or {}),
        confirmation=confirmation,
    )
