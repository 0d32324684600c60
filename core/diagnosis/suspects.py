"""Reading each clue, and gathering the clues of one cause."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from cudafix.core.diagnosis import subject
from cudafix.core.diagnosis.causes import CAUSES
from cudafix.core.diagnosis.clue import Clue
from cudafix.core.diagnosis.course import Course
from cudafix.core.diagnosis.guard import refined
from cudafix.core.diagnosis.ranking import Suspect
from cudafix.core.diagnosis.reading import Reading, Setting
from cudafix.core.diagnosis.signatures import Kind
from cudafix.core.model.events import Emit
from cudafix.core.model.finding import LoggedStack
from cudafix.core.model.snapshot import Snapshot

# Causes for which the package at fault is the one that the traceback ends in.
_BLAMES_THE_IMPORTER = frozenset({"torch-too-old", "triton-missing", "numpy-abi-mismatch"})


@dataclass(frozen=True)
class Interpreter:
    courses: Sequence[Course]  # one for each log
    stack: LoggedStack
    machine: Snapshot | None
    emit: Emit

    def suspects(self, clues: Sequence[Clue]) -> list[Suspect]:
        """One for each cause that the clues name."""
        readings: dict[object, Reading] = {}
        by_cause: dict[str, list[tuple[Clue, Reading]]] = defaultdict(list)
        for clue in sorted((clue for clue in clues if clue.signature.cause), key=_as_root):
            alike = clue.signature, *clue.fields.items()
            if alike not in readings:
                readings[alike] = self._read(clue)
            by_cause[readings[alike].cause].append((clue, readings[alike]))
        return [self._suspect(read) for read in by_cause.values()]

    def unnamed(self, clue: Clue) -> Suspect:
        """A failure whose cause is hidden behind a summary, or is none that is known."""
        is_hidden = clue.kind in (Kind.WRAPPER, Kind.TRACEBACK)
        reading = replace(
            _as_written(clue), cause="cause-not-in-log" if is_hidden else "unrecognized"
        )
        return Suspect(
            self._with_build(reading, clue).with_fields(message=clue.line.lstrip(":()0123456789 ")),
            (clue,),
        )

    def _suspect(self, read: Sequence[tuple[Clue, Reading]]) -> Suspect:
        root, reading = read[0]
        # Another line of the same cause may state what the root line leaves out.
        for _, other in read[1:20]:
            reading = replace(reading, fields={**other.fields, **reading.fields})
        if CAUSES[reading.cause].before_import:
            reading = self._with_build(reading, root)
        elif "package" not in reading.fields:
            reading = reading.with_fields(package=self._blamed_package(reading, root))
        return Suspect(_normalized(reading), tuple(clue for clue, _ in read))

    def _read(self, clue: Clue) -> Reading:
        reading = _as_written(clue)
        if not clue.signature.rule:
            return reading
        from cudafix.core.diagnosis.rules import RULES

        name, setting = clue.signature.rule, Setting(clue, self.stack, self.machine)
        return refined(reading, lambda first: RULES[name](first, setting), name, self.emit)

    def _with_build(self, reading: Reading, clue: Clue) -> Reading:
        if "package" in reading.fields:
            return reading
        if summary := self.courses[clue.log].failed_build(clue):
            return reading.with_fields(**summary.fields)
        return reading.with_fields(package=subject.package_being_built(clue))

    def _blamed_package(self, reading: Reading, clue: Clue) -> str:
        module = ""
        if reading.cause in ("glibc-too-old", "libstdcxx-too-old"):
            module = subject.module_of_binary(reading.fields.get("binary", ""))
        elif reading.cause in _BLAMES_THE_IMPORTER:
            module = subject.importing_module(clue)
            if module in ("torch", "triton") and reading.cause != "numpy-abi-mismatch":
                return ""
        is_package = module and f"{module}." not in reading.fields.get("binary", "")
        return subject.package_of_module(module, self.machine) or (module if is_package else "")


def _as_root(clue: Clue) -> tuple[bool, bool, bool, tuple[int, int]]:
    return clue.kind is Kind.ECHO, clue.kind is Kind.HINT, clue.signature.vague, clue.place


def _as_written(clue: Clue) -> Reading:
    signature = clue.signature
    fields = {**signature.details, **clue.fields}
    return Reading(signature.cause, signature.titles, fields, action=signature.action)


def _normalized(reading: Reading) -> Reading:
    fields = reading.fields
    return reading.with_fields(
        package=canonicalize_name(fields.get("package", "")),
        tool=fields.get("tool", "").lower(),
        arch=fields.get("arch", "").replace(".", ""),
    )
