"""A run's write-ahead journal: one JSON object a line, on disk before what it announces."""

import json
import os
from pathlib import Path
from typing import TypeAlias

import msgspec

from cudafix.core.model.errors import UnreadableRecord

FORMAT = 2
SIZE_LIMIT = 16 << 20


class NewerFormat(UnreadableRecord):
    """Not damaged: a later cudafix wrote it."""


class _Entry(msgspec.Struct, frozen=True, tag_field="entry"):
    """Each kind's tag and field names are stored: to rename a field, give it a `name`."""


class RunBegan(_Entry, frozen=True, tag="RunBegan"):
    time: int  # nanoseconds since the epoch
    prefix: str
    command: tuple[str, ...]  # with secrets hidden
    cwd: str
    mark: str  # borne by every process of the run
    format: int = FORMAT


class FixBegan(_Entry, frozen=True, tag="FixBegan"):
    time: int  # nanoseconds since the epoch
    cause: str
    plan: str
    title: str


class StepBegan(_Entry, frozen=True, tag="StepBegan"):
    title: str
    fills: str = ""  # a folder that is worthless unless the step ends well


class StepEnded(_Entry, frozen=True, tag="StepEnded"):
    status: str


class ChangeBegan(_Entry, frozen=True, tag="ChangeBegan"):
    """Files are being saved. None has changed yet."""

    beside_environment: bool  # where they are kept
    in_cache: bool


class ChangeSaved(_Entry, frozen=True, tag="ChangeSaved"):
    """From here on, anything in the change's scope may differ."""


class ChangeSealed(_Entry, frozen=True, tag="ChangeSealed"):
    """What differs is listed, and the other saved files may go."""

    paths: int


class ChangeReverted(_Entry, frozen=True, tag="ChangeReverted"):
    change: int


class FixKept(_Entry, frozen=True, tag="FixKept"):
    status: str


class RollbackBegan(_Entry, frozen=True, tag="RollbackBegan"):
    fix: int
    status: str


class RollbackEnded(_Entry, frozen=True, tag="RollbackEnded"):
    fix: int


class UndoBegan(_Entry, frozen=True, tag="UndoBegan"):
    pass


class UndoEnded(_Entry, frozen=True, tag="UndoEnded"):
    pass


class RunEnded(_Entry, frozen=True, tag="RunEnded"):
    verdict: str


class Moved(_Entry, frozen=True, tag="Moved"):
    """The folder `old`, which is the environment or holds it, is now `new`."""

    old: str
    new: str


class Pruned(_Entry, frozen=True, tag="Pruned"):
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
    | Moved
    | Pruned
)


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
            records.append(msgspec.convert(fields, Record))
        except (ValueError, LookupError, TypeError, RecursionError, msgspec.MsgspecError) as error:
            raise UnreadableRecord(f"{path} is damaged at line {number}") from error
    return records


def encode(record: Record) -> bytes:
    # msgspec's own encoder refuses a file name that is not UTF-8.
    return json.dumps(msgspec.to_builtins(record)).encode() + b"\n"


def append_record(path: Path, record: Record) -> None:
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        file.seek(len(_whole_entries(file.read())))
        file.truncate()
        file.write(encode(record))
        file.flush()
        os.fsync(file.fileno())


def require_known_format(found: int, newest: int, path: Path) -> None:
    if found > newest:
        raise NewerFormat(
            f"{path} has format {found}, and this cudafix reads format {newest}: upgrade cudafix"
        )


def _whole_entries(content: bytes) -> bytes:
    whole = content[: content.rfind(b"\n") + 1]
    last_start = whole.rfind(b"\n", 0, -1) + 1
    # After a power cut, a block that was never written reads as zeros.
    return whole[:last_start] if b"\0" in whole[last_start:] else whole
