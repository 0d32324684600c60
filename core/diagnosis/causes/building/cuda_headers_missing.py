"""Whether the toolkit lacks the part that holds the header."""

from cudafix.core import data
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    toolkit = known(machine.build_toolkit)
    component = data.component_of_header(details.get("header", ""))
    return (component.name in toolkit.missing or None) if toolkit and component else None
