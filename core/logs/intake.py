"""Turning whatever the user hands over into UTF-8 files with the same line numbers."""

import codecs
import json
import os
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from cudafix.core.logs.escaping import rewrites_for, rewritten
from cudafix.core.logs.text import printable
from cudafix.core.model.errors import BadInput
from cudafix.core.model.events import Emit, Notice, Progress
from cudafix.core.model.outcome import LogFile
from cudafix.core.model.units import human_size
from cudafix.core.system.folders import make_private
from cudafix.core.system.redact import redact

LARGEST_FILE = 32 << 30
LARGEST_COPY = 4 << 30  # unpacked, converted or piped
LARGEST_NOTEBOOK = 256 << 20
_CHUNK = 1 << 20
_ECHOED_COMMAND = 1 << 15  # a job states its command and variables this early
_PROGRESS_EVERY = 32
_ENOUGH_TO_EXTRAPOLATE = 128 << 20
_ARCHIVES = {
    rb"PK\x03\x04": "a zip archive: unpack it with `unzip`",
    rb"(?s).{257}ustar": "a tar archive: unpack it with `tar -xf`",
}
_NOTEBOOK = re.compile(r'\s*\{\s*"(?:cells|metadata|nbformat(?:_minor)?)"\s*:')
# A run of NULs counts once: network file systems and log rotation leave such holes in real logs.
_NOT_IN_TEXT = re.compile(r"\x00+|[\x01-\x06\x0e-\x1a\x1c-\x1f]")
_TEXT_FOR_EACH_CONTROL = 25


class _Empty(BadInput):
    pass


def open_logs(names: Sequence[str], spool_folder: Path, emit: Emit) -> tuple[LogFile, ...]:
    """`-` is standard input. Among several logs an empty one is passed over, as .err often is."""
    return _each_log(names, lambda file, name: _as_plain_file(file, name, spool_folder, emit), emit)


def vet_files(names: Sequence[str]) -> None:
    """Refuses what `open_logs` would refuse from a file's opening, and unpacks no more."""

    def vet(file: BinaryIO, name: str) -> LogFile:
        _begin(file, lambda event: None)
        return LogFile(name, Path(name))

    _each_log(names, vet, lambda event: None)


def _each_log(
    names: Sequence[str], read: Callable[[BinaryIO, str], LogFile], emit: Emit
) -> tuple[LogFile, ...]:
    logs, empty = [], []
    for name in dict.fromkeys(names):
        label = "standard input" if name == "-" else printable(name).replace("\n", " ")
        try:
            with _open(name) as file:
                logs.append(read(file, name))
        except _Empty as error:
            empty.append(f"{label} {error}")
        except BadInput as error:
            raise BadInput(f"{label} {error}") from None
        except IsADirectoryError:
            raise BadInput(f"{label} is a folder: name the log files in it") from None
        except (OSError, ValueError) as error:
            raise BadInput(
                f"cannot read {label}: {getattr(error, 'strerror', '') or error}"
            ) from None
    if empty and not logs:
        raise BadInput(empty[0])
    for message in empty:
        emit(Notice(message))
    return tuple(logs)


def _open(name: str) -> AbstractContextManager[BinaryIO]:
    if name != "-":
        return open(os.open(name, os.O_RDONLY), "rb")  # nameless, so that only its content counts
    if sys.stdin is None:
        raise BadInput("is closed")
    return nullcontext(sys.stdin.buffer)


class _Begun(NamedTuple):
    size: int  # 0 for a pipe
    is_plain: bool  # UTF-8, and not compressed
    opening: str
    is_whole: bool  # the opening is all that there is
    text: Iterator[str]  # from the start


def _begin(file: BinaryIO, emit: Emit) -> _Begun:
    from xopen import xopen

    status = os.fstat(file.fileno())
    size = status.st_size if stat.S_ISREG(status.st_mode) else 0
    if size > LARGEST_FILE:
        raise _too_large(LARGEST_FILE)
    stream = xopen(file, "rb", threads=0)
    chunks = _chunks(stream, lambda: file.tell() / size if size else 1, emit)
    sample = next(chunks)
    for magic, kind in _ARCHIVES.items():
        if re.match(magic, sample):
            raise BadInput(f"is {kind}, and name the log files in it")
    encoding = json.detect_encoding(re.sub(rb"^\0{4,}", b"", sample))
    opening, is_whole = sample.decode(encoding, "replace"), len(sample) < _CHUNK
    text, controls = _NOT_IN_TEXT.subn("", (opening.lstrip("\0") or opening)[: 1 << 14])
    if controls * _TEXT_FOR_EACH_CONTROL > len(text):
        raise BadInput("is a binary file, not a log")
    if is_whole and not opening.strip():
        raise _Empty("is empty")
    is_plain = stream is file and encoding.startswith("utf-8")
    decoded = codecs.iterdecode(chain([sample], chunks), encoding, "replace")
    return _Begun(size, is_plain, opening, is_whole, decoded)


def _as_plain_file(file: BinaryIO, name: str, spool_folder: Path, emit: Emit) -> LogFile:
    size, is_plain, opening, is_whole, text = _begin(file, emit)
    redact(opening[:_ECHOED_COMMAND])  # so that the secrets which it names are known from now on
    if _NOTEBOOK.match(opening) and ('"cells"' in opening or '"nbformat"' in opening):
        from cudafix.core.logs.notebook import notebook_output

        document = bytearray()
        for chunk in _limited(text, LARGEST_NOTEBOOK, emit):
            document += chunk
        output, cells = notebook_output(document)
        return LogFile(name, _spool([output], spool_folder), cells)
    rewrites = rewrites_for(opening, is_whole)
    if is_whole and "\r" in opening and "\n" not in opening:
        # Editors count these as lines, unlike the returns of a progress bar among line feeds.
        rewrites.insert(0, lambda lines: lines.replace("\r", "\n"))
    # /dev/stdin and /dev/fd/N mean another file, or none, to the process that reads on.
    path = Path(os.path.realpath(name))
    if size and name != "-" and is_plain and not rewrites and path.is_file():
        return LogFile(name, path)
    if size > LARGEST_COPY:
        raise _too_large(LARGEST_COPY)
    copy = _limited(rewritten(text, rewrites) if rewrites else text, LARGEST_COPY, emit)
    return LogFile(name, _spool(copy, spool_folder))


def _chunks(stream: Any, share_read: Callable[[], float], emit: Emit) -> Iterator[bytes]:
    """In small reads, so that a file which was cut short is read as far as it goes."""
    total, chunk = 0, bytearray()
    try:
        while part := stream.read1(4096):
            chunk += part
            total += len(part)
            if len(chunk) >= _CHUNK:
                if total > _ENOUGH_TO_EXTRAPOLATE and total > 2 * LARGEST_COPY * share_read():
                    raise _too_large(LARGEST_COPY)
                yield bytes(chunk)
                chunk.clear()
    except EOFError:
        if not total:
            raise BadInput("is a compressed file that was cut short") from None
        emit(Notice("The compressed file was cut short: reading what there is.", warning=True))
    except (BadInput, OSError):
        raise
    except Exception as error:  # each decompressor has an error of its own
        raise BadInput(f"is a damaged compressed file: {error}") from None
    yield bytes(chunk)


def _limited(chunks: Iterable[str], limit: int, emit: Emit) -> Iterator[bytes]:
    total = 0
    for count, text in enumerate(chunks, 1):
        chunk = text.encode(errors="replace")
        total += len(chunk)
        if total > limit:
            raise _too_large(limit)
        if count % _PROGRESS_EVERY == 0:
            emit(Progress("Copying the log", total))
        yield chunk


def _too_large(limit: int) -> BadInput:
    size = human_size(limit)
    return BadInput(f"holds more than {size}, the limit for its kind: pass the part that failed")


def _spool(chunks: Iterable[bytes], folder: Path) -> Path:
    descriptor, name = tempfile.mkstemp(".log", "input-", make_private(folder))
    try:
        with open(descriptor, "wb") as copy:
            copy.writelines(chunks)
    except BaseException:
        os.unlink(name)
        raise
    return Path(name)
