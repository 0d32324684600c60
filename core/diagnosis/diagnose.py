"""From logs to a diagnosis."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.diagnosis.clue import Clue
from cudafix.core.diagnosis.course import FAILURES, Course
from cudafix.core.diagnosis.ending import find_complaint
from cudafix.core.diagnosis.guard import refined
from cudafix.core.diagnosis.guessing import closer_look
from cudafix.core.diagnosis.ranking import Suspect, likeliest_error, rank
from cudafix.core.diagnosis.search import find_clues
from cudafix.core.diagnosis.signatures import Kind
from cudafix.core.diagnosis.stack import (
    completed,
    read_stack,
    why_another_environment,
    why_from_elsewhere,
)
from cudafix.core.diagnosis.suspects import Interpreter
from cudafix.core.diagnosis.telling import distinct_lines, tell
from cudafix.core.logs.scan import tail
from cudafix.core.model.events import Emit
from cudafix.core.model.fact import Absent
from cudafix.core.model.finding import Confirmation, Diagnosis, Evidence, Finding, LoggedStack, Role
from cudafix.core.model.outcome import LogFile
from cudafix.core.model.snapshot import Snapshot

_MOST_HARMLESS = 50
_ALARMING = (Kind.HARMLESS, Kind.WARNING, Kind.HINT, Kind.GENERIC, Kind.ALARM)
_NEEDS_A_GPU = ("driver-missing", "container-gpu-missing", "gpu-hidden")
_SIGKILL = (-9, 137)


def diagnose(
    logs: Sequence[LogFile], snapshot: Snapshot | None, exit_status: int | None, emit: Emit
) -> Diagnosis:
    """`exit_status` is None for a saved log, and is given for a replay on this machine."""
    clues = _without_finished_tracebacks(find_clues(logs, emit))
    courses = [Course([c for c in clues if c.log == log], exit_status) for log in range(len(logs))]
    troubles = [clue for clue in clues if clue.signature.cause or clue.kind in FAILURES]
    passed = {clue for clue in troubles if courses[clue.log].got_past(clue)}
    remaining = [clue for clue in troubles if clue not in passed]

    logged = read_stack(logs, _focus(remaining))
    machine = snapshot if snapshot and snapshot.probed else None
    elsewhere = ""
    if machine and exit_status is None:
        elsewhere = why_from_elsewhere(logged, machine)
    elif machine and exit_status:
        elsewhere = why_another_environment(_focus(remaining), machine)
    machine = None if elsewhere else machine
    stack = completed(logged, machine) if machine else logged
    interpreter = Interpreter(courses, stack, machine, emit)

    suspects = _open_suspects(remaining, interpreter, exit_status)
    if not suspects and exit_status is None and (complaint := find_complaint(logs, clues)):
        suspects = [interpreter.unnamed(complaint)]
    suspects = _after_a_closer_look(suspects, clues, interpreter)
    findings = _told(suspects, remaining, stack)
    if exit_status and not any(clue.kind in FAILURES for clue in remaining):
        findings.insert(_place_of_silence(suspects, exit_status), _silent_exit(logs, exit_status))
    if machine and findings:
        findings = _checked(findings, machine, exit_status is not None, emit)
    resolved = _resolved([clue for clue in troubles if clue in passed], suspects, interpreter)
    findings += [replace(tell(suspect, stack), resolved=True) for suspect in resolved]
    harmless = _harmless(clues, set(remaining), [*suspects, *resolved])
    return Diagnosis(tuple(findings), harmless, logged, elsewhere)


def _without_finished_tracebacks(clues: Sequence[Clue]) -> list[Clue]:
    """A traceback is a clue only when it is cut off: otherwise its last line speaks for it."""
    endings = {clue.log: clue.offset for clue in clues if clue.raised or clue.kind is Kind.GENERIC}
    return [c for c in clues if c.kind is not Kind.TRACEBACK or c.offset > endings.get(c.log, -1)]


def _focus(clues: Sequence[Clue]) -> Clue | None:
    errors = (clue for clue in clues if clue.kind is Kind.ERROR)
    return next(errors, clues[0] if clues else None)


def _open_suspects(
    clues: Sequence[Clue], interpreter: Interpreter, exit_status: int | None
) -> list[Suspect]:
    error = likeliest_error([clue for clue in clues if not clue.signature.cause])
    ranked = rank(interpreter.suspects(clues), interpreter.unnamed(error) if error else None)
    if exit_status == 0 and interpreter.machine and _has_no_gpu_to_use(interpreter.machine):
        return [suspect for suspect in ranked if suspect.reading.cause not in _NEEDS_A_GPU]
    return ranked


def _after_a_closer_look(
    suspects: list[Suspect], clues: Sequence[Clue], interpreter: Interpreter
) -> list[Suspect]:
    """Where the leading failure has no name, its own words may still suggest one."""
    if not suspects or suspects[0].root.signature.cause:
        return suspects
    root = closer_look(suspects[0].root, clues)
    first = interpreter.suspects([root])[0] if root.signature.cause else interpreter.unnamed(root)
    return [first, *(other for other in suspects[1:] if other.reading.cause != first.reading.cause)]


def _has_no_gpu_to_use(machine: Snapshot) -> bool:
    """On a login node or in an image build, doing without a GPU is no failure."""
    hardware = machine.hardware
    return isinstance(hardware.libcuda, Absent) if hardware.gpus else not hardware.pci_cards


def _told(suspects: Sequence[Suspect], clues: Sequence[Clue], stack: LoggedStack) -> list[Finding]:
    """Failures that no other finding claims are shown as consequences of the first."""
    if not suspects:
        return []
    first, *others = suspects
    claimed = {clue for suspect in suspects for clue in suspect.clues}
    consequences = [
        clue
        for clue in clues
        if clue.kind in (Kind.GENERIC, Kind.WRAPPER, Kind.SYMPTOM)
        and clue not in claimed
        and (clue.log != first.root.log or clue.offset > first.root.offset)
    ]
    return [tell(first, stack, consequences), *(tell(suspect, stack) for suspect in others)]


def _checked(
    findings: Sequence[Finding], machine: Snapshot, replayed: bool, emit: Emit
) -> list[Finding]:
    from cudafix.core.diagnosis.confirmation import confirmed

    check = partial(confirmed, machine=machine, replayed=replayed)
    return [refined(each, check, f"that confirms {each.cause}", emit) for each in findings]


def _place_of_silence(suspects: Sequence[Suspect], exit_status: int) -> int:
    """A warning may be why a program gave up, but not why a signal ended it."""
    return 0 if exit_status < 0 or exit_status in _SIGKILL else len(suspects)


def _silent_exit(logs: Sequence[LogFile], exit_status: int) -> Finding:
    if exit_status in _SIGKILL:
        cause = "host-out-of-memory"
        title = "The command was killed with signal 9, which usually means that RAM ran out"
    else:
        ending = f"signal {-exit_status}" if exit_status < 0 else f"status {exit_status}"
        cause, title = "cause-not-in-log", f"The command ended with {ending} and printed no error"
    evidence = _last_line(logs)
    return make_finding(cause, title, evidence=evidence, confirmation=Confirmation.NOT_CHECKED)


def _last_line(logs: Sequence[LogFile]) -> list[Evidence]:
    passage = tail(logs[-1].path, 2000) if logs else None
    if not passage or not passage.text:
        return []
    end = len(passage.text)
    line, text = passage.line_number(end - 1), passage.evidence(end - 1, end)
    return [Evidence(line, text, Role.ROOT, len(logs) - 1)]


def _resolved(
    clues: Sequence[Clue], still_open: Sequence[Suspect], interpreter: Interpreter
) -> list[Suspect]:
    """Real failures that the run got past. Mere warnings are only marked as harmless."""
    open_causes = {suspect.reading.cause for suspect in still_open}
    failures = [clue for clue in clues if clue.kind in (Kind.ERROR, Kind.FALLBACK)]
    suspects = interpreter.suspects(failures)
    return [suspect for suspect in suspects if suspect.reading.cause not in open_causes]


def _harmless(
    clues: Sequence[Clue], remaining: set[Clue], suspects: Sequence[Suspect]
) -> tuple[Evidence, ...]:
    shown = remaining | {clue for suspect in suspects for clue in suspect.clues}
    idle = (clue for clue in clues if clue.kind in _ALARMING and clue not in shown)
    return tuple(distinct_lines(idle, Role.HARMLESS, _MOST_HARMLESS))
