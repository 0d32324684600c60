"""The output of a Jupyter notebook's cells, each line where it stands in the file."""

import io
import json
import re
from collections.abc import Iterator

import msgspec

from cudafix.core.model.errors import BadInput

_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')
_ABSENT = msgspec.Raw(b"")


# Raw values point into the document, so that pictures, which are most of it, are never copied.
class _Data(msgspec.Struct):
    text: msgspec.Raw = msgspec.field(name="text/plain", default=_ABSENT)


class _Output(msgspec.Struct):
    text: msgspec.Raw = _ABSENT
    traceback: msgspec.Raw = _ABSENT
    data: _Data | None = None
    ename: str = ""
    evalue: msgspec.Raw = _ABSENT


class _Cell(msgspec.Struct):
    source: msgspec.Raw = _ABSENT
    outputs: list[_Output] = []


class _Notebook(msgspec.Struct):
    cells: list[msgspec.Raw] = []


def notebook_output(document: bytes | bytearray) -> tuple[bytes, tuple[int, ...]]:
    """The output, and the offset in it at which each cell begins.

    Code and prose are blanked: they mention errors that did not happen. Several lines of output
    on one line of the file are parted by carriage returns.
    """
    output, starts, position = io.BytesIO(), [], 0

    def move_to(offset: int) -> None:
        nonlocal position
        if breaks := document.count(b"\n", position, offset):
            if bytes(output.getbuffer()[-1:]) == b"\r":
                output.seek(-1, io.SEEK_CUR)
            output.write(b"\n" * breaks)
        position = offset

    try:
        for raw in msgspec.json.decode(document, type=_Notebook).cells:
            move_to(document.find(raw, position))
            starts.append(output.tell())
            end = position + len(raw)
            for offset, text in sorted(_shown(document, position, raw)):
                move_to(offset)
                line = text.removesuffix("\n").replace("\r\n", "\n").replace("\n", "\r") + "\r"
                output.write(line.encode(errors="replace"))
            move_to(end)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise BadInput(f"is a damaged notebook: {error}") from None
    if not output.getvalue().strip():
        raise BadInput("is a notebook with no output: run its cells and save it")
    return output.getvalue().removesuffix(b"\r") + b"\n", tuple(starts)


def _shown(document: bytes | bytearray, start: int, raw: msgspec.Raw) -> Iterator[tuple[int, str]]:
    cell = msgspec.json.decode(raw, type=_Cell)

    def strings(value: msgspec.Raw, after: int) -> Iterator[tuple[int, str]]:
        at = document.find(value, after)
        found = _STRING.finditer(document, at, at + len(value))
        return ((each.start(), json.loads(each[0])) for each in found)

    for offset, text in strings(cell.source, start):
        if text.startswith(("!", "%")):
            yield offset, text.partition("\n")[0]
    for each in cell.outputs:
        has_traceback = _STRING.search(each.traceback) is not None
        value = each.data.text if each.data else each.traceback if has_traceback else each.text
        name = "" if value else f"{each.ename}: "
        for offset, text in strings(value or each.evalue, start):
            start = offset + 1
            yield offset, name + text
