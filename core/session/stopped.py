"""What a command's output means when cudafix stopped it, by a time limit or a cancel."""

import re
from dataclasses import replace
from pathlib import Path

from cudafix.core.model.finding import NO_CAUSE, Diagnosis, Finding
from cudafix.core.model.outcome import CommandResult
from cudafix.core.session.verbose import installs

_ON_BEING_STOPPED = re.compile(r"interrupt|signal|SIG(?:INT|TERM|KILL)|cancel|abort|terminat", re.I)


def judge_stopped(
    diagnosis: Diagnosis, result: CommandResult, output: Path, silence_passes: bool
) -> Diagnosis:
    """`diagnosis` reads the output as a saved log, since the exit status is only our signal's."""
    own = tuple(finding for finding in diagnosis.findings if not _is_our_doing(finding))
    diagnosis = replace(diagnosis, findings=own, from_elsewhere="")
    if diagnosis.open_findings:
        return diagnosis
    if result.cancelled:
        how = "was cancelled"
    elif installs(result.argv):
        how = "had not finished installing"
    elif not silence_passes and _was_silent(output):
        how = "had printed nothing"
    else:
        return diagnosis
    unknown = Finding(
        "cause-not-in-log",
        f"The command {how} after {result.seconds:.0f} s, and no failure had shown",
        next_action="Replay it, and let it run until it passes or fails.",
    )
    return replace(diagnosis, findings=(unknown, *own))


def _is_our_doing(finding: Finding) -> bool:
    if finding.cause not in NO_CAUSE:
        return False
    line = finding.evidence[0].text if finding.evidence else ""
    return not line or line.startswith("Traceback") or bool(_ON_BEING_STOPPED.search(line))


def _was_silent(output: Path) -> bool:
    """Python answers the signal with a traceback, which is not the job's own output."""
    with open(output, "rb") as file:
        first = file.read(256).strip()
    return not first or first.startswith(b"Traceback")
