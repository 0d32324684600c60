"""What a log pane is given to show."""

from dataclasses import dataclass, replace
from pathlib import Path

from cudafix.core.model.finding import Evidence, Role
from cudafix.core.model.outcome import LogFile
from cudafix.tui.app.state import State


@dataclass(frozen=True)
class LogSource:
    files: tuple[LogFile, ...] = ()
    marks: tuple[Evidence, ...] = ()  # in the order of the files and their lines
    start: Evidence | None = None  # the line to open at; otherwise the end
    live: bool = False
    in_doubt: frozenset[Evidence] = frozenset()  # lines of findings that are not sure


def output_source(path: Path | None, live: bool) -> LogSource:
    return LogSource((LogFile("", path),), live=live) if path else LogSource()


def diagnosed_source(state: State) -> LogSource:
    if state.fresh_output or not state.report:
        return output_source(state.fresh_output, live=state.replay is not None)
    diagnosis = state.report.diagnosis
    overcome = (line for found in diagnosis.findings if found.resolved for line in found.evidence)
    weakest_first = (
        *(replace(line, role=Role.HARMLESS) for line in (*diagnosis.harmless, *overcome)),
        *(line for found in reversed(diagnosis.open_findings) for line in found.evidence[::-1]),
    )
    marks = {(line.log, line.line): line for line in weakest_first}
    evidence = state.problem.finding.evidence if state.problem else ()
    start = marks.get((evidence[0].log, evidence[0].line)) if evidence else None
    in_doubt = frozenset(
        line for found in diagnosis.findings if not found.is_sure for line in found.evidence
    )
    in_order = tuple(marks[place] for place in sorted(marks))
    return LogSource(state.report.logs, in_order, start, in_doubt=in_doubt)
