"""A run's write-ahead journal: one JSON object a line, on disk before what it announces."""

import dataclasses
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, get_args

from cudafix.core.model.errors import UnreadableRecord

FORMAT = 1
SIZE_LIMIT = 16 << 20


@dataclass(frozen=True)
class RunBegan:
    time: int  # nanoseconds since the epoch
    prefix: str
    command: tuple[str, ...]  # with secrets hidden
    cwd: str
    mark: str  # borne by every process of the run
    format: int = FORMAT


@dataclass(frozen=True)
class FixBegan:
    time: int  # nanoseconds since the epoch
    cause: str
    plan: str
    title: str


@dataclass(frozen=True)
class StepBegan:
    title: str
    fills: str = ""  # a folder that is worthless unless the step ends well


@dataclass(frozen=True)
class StepEnded:
    status: str


@dataclass(frozen=True)
class ChangeBegan:
    """Files are being set aside. None has changed yet."""

    beside_environment: bool  # where they are kept
    in_cache: bool


@dataclass(frozen=True)
class ChangeSaved:
    """From here on, anything in the change's scope may differ."""


@dataclass(frozen=True)
class ChangeSealed:
    """What differs is listed, and the other saved files may go."""

    paths: int


@dataclass(frozen=True)
class ChangeReverted:
    change: int


@dataclass(frozen=True)
class FixKept:
    status: str


@dataclass(frozen=True)
class RollbackBegan:
    fix: int
    status: str


@dataclass(frozen=True)
class RollbackEnded:
    fix: int


@dataclass(frozen=True)
class UndoBegan:
    pass


@dataclass(frozen=True)
class UndoEnded:
    pass


@dataclass(frozen=True)
class RunEnded:
    verdict: str


@dataclass(frozen=True)
class Pruned:
    pass


Record: TypeAlias = (
    RunBegan
    | FixBegan
    | StepBegan
    | StepEnded
    | ChangeBegan
    | ChangeSaved
    | ChangeSealed
    | ChangeReverted
    | FixKept
    | RollbackBegan
    | RollbackEnded
    | UndoBegan
    | UndoEnded
    | RunEnded
    | Pruned
)
_KINDS = {kind.__name__: kind for kind in get_args(Record)}


def read_records(path: Path) -> list[Record]:
    """A last entry that a crash tore is left out: what it announced never began."""
    with open(path, "rb") as file:
        content = file.read(SIZE_LIMIT + 1)
    if len(content) > SIZE_LIMIT:
        raise UnreadableRecord(f"{path} is too large to be a journal")
    records = []
    for number, line in enumerate(_whole_entries(content).splitlines(), 1):
        try:
            fields = json.loads(line)
            if number == 1:
                require_known_format(fields["format"], FORMAT, path)
            records.append(_decode(fields))
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise UnreadableRecord(f"{path} is damaged at line {number}") from error
    return records


def append_record(path: Path, record: Record) -> None:
    line = json.dumps({"entry": type(record).__name__, **dataclasses.asdict(record)}) + "\n"
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        file.seek(len(_whole_entries(file.read())))
        file.truncate()
        file.write(line.encode())
        file.flush()
        os.fsync(file.fileno())


def require_known_format(found: int, newest: int, path: Path) -> None:
    if found > newest:
        raise UnreadableRecord(
            f"{path} has format {found}, and this cudafix reads format {newest}: upgrade cudafix"
        )


def _whole_entries(content: bytes) -> bytes:
    whole = content[: content.rfind(b"\n") + 1]
    last_start = whole.rfind(b"\n", 0, -1) + 1
    # After a power cut, a block that was never written reads as zeros.
    return whole[:last_start] if b"\0" in whole[last_start:] else whole


def _decode(fields: Any) -> Record:
    kind = _KINDS[fields["entry"]]
    values = {f.name: _typed(fields[f.name], f.type) for f in dataclasses.fields(kind)}
    record: Record = kind(**values)
    return record


def _typed(value: object, wanted: object) -> object:
    if wanted == tuple[str, ...] and isinstance(value, list):
        return tuple(_typed(item, str) for item in value)
    if type(value) is not wanted:
        raise TypeError(f"{value!r} is no {wanted}")
    return value
