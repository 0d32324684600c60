"""Turning whatever the user hands over into UTF-8 files with the same line numbers."""

import codecs
import gzip
import os
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from cudafix.core.logs.encoding import encoding_of, is_binary
from cudafix.core.logs.notebook import is_notebook, notebook_output
from cudafix.core.logs.text import printable
from cudafix.core.model.errors import BadInput
from cudafix.core.model.events import Emit, Notice, Progress
from cudafix.core.model.outcome import LogFile
from cudafix.core.model.units import human_size
from cudafix.core.system.folders import make_private

LARGEST_FILE = 32 << 30
LARGEST_COPY = 4 << 30  # unpacked, converted or piped
LARGEST_NOTEBOOK = 256 << 20
_CHUNK = 1 << 20
_PROGRESS_EVERY = 32
_GZIP_MAGIC = b"\x1f\x8b"
_ENOUGH_TO_EXTRAPOLATE = 128 << 20


class _Empty(BadInput):
    pass


def open_logs(names: Sequence[str], spool_folder: Path, emit: Emit) -> tuple[LogFile, ...]:
    """`-` is standard input. Among several logs an empty one is passed over, as .err often is."""
    return _each_log(names, lambda file, name: _as_plain_file(file, name, spool_folder, emit), emit)


def vet_files(names: Sequence[str]) -> None:
    """Refuses what `open_logs` would refuse from a file's opening, and unpacks no more."""

    def vet(file: BinaryIO, name: str) -> Path:
        _begin(file, lambda event: None)
        return Path(name)

    _each_log(names, vet, lambda event: None)


def _each_log(
    names: Sequence[str], read: Callable[[BinaryIO, str], Path], emit: Emit
) -> tuple[LogFile, ...]:
    logs, empty = [], []
    for name in dict.fromkeys(names):
        label = "standard input" if name == "-" else printable(name).replace("\n", " ")
        try:
            with _open(name) as file:
                logs.append(LogFile(name, read(file, name)))
        except _Empty as error:
            empty.append(f"{label} {error}")
        except BadInput as error:
            raise BadInput(f"{label} {error}") from None
        except IsADirectoryError:
            raise BadInput(f"{label} is a folder: name the log files in it") from None
        except (OSError, ValueError, zlib.error) as error:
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
        return open(name, "rb")
    if sys.stdin is None:
        raise BadInput("is closed")
    return nullcontext(sys.stdin.buffer)


class _Begun(NamedTuple):
    size: int  # 0 for a pipe
    packed: bool
    sample: bytes
    rest: Iterator[bytes]
    encoding: str
    opening: str  # the sample, decoded


def _begin(file: BinaryIO, emit: Emit) -> _Begun:
    status = os.fstat(file.fileno())
    size = status.st_size if stat.S_ISREG(status.st_mode) else 0
    if size > LARGEST_FILE:
        raise _too_large(LARGEST_FILE)
    sample = file.read(_CHUNK)
    packed = sample.startswith(_GZIP_MAGIC)
    if packed:
        chunks = _unpacked(_Rewound(sample, file), size, emit)
        sample = next(chunks, b"")
    else:
        chunks = iter(lambda: file.read(_CHUNK), b"")

    encoding = encoding_of(sample)
    opening = sample.decode(encoding, errors="replace")
    if is_binary(opening):
        raise BadInput("is a binary file, not a log")
    if len(sample) < _CHUNK and not opening.strip("\ufeff \t\r\n"):
        raise _Empty("is empty")
    return _Begun(size, packed, sample, chunks, encoding, opening)


def _as_plain_file(file: BinaryIO, name: str, spool_folder: Path, emit: Emit) -> Path:
    size, packed, sample, chunks, encoding, opening = _begin(file, emit)
    text = _as_utf8(chain([sample], chunks), encoding)
    if is_notebook(opening):
        whole = b"".join(_limited(text, LARGEST_NOTEBOOK, emit)).decode(errors="replace")
        return _spool([notebook_output(whole).encode(errors="replace")], spool_folder)
    if len(sample) < _CHUNK and "\r" in opening and "\n" not in opening:
        # Editors count these as lines, unlike the returns of a progress bar among line feeds.
        return _spool([opening.replace("\r", "\n").encode(errors="replace")], spool_folder)
    # /dev/stdin and /dev/fd/N mean another file, or none, to the process that reads on.
    path = Path(os.path.realpath(name))
    if size and name != "-" and not packed and encoding == "utf_8" and path.is_file():
        return path
    if size > LARGEST_COPY:
        raise _too_large(LARGEST_COPY)
    return _spool(_limited(text, LARGEST_COPY, emit), spool_folder)


class _Rewound:
    """A stream whose opening was read already. A pipe cannot seek back."""

    def __init__(self, opening: bytes, rest: BinaryIO) -> None:
        self._opening, self._rest = BytesIO(opening), rest
        self.consumed = 0

    def read(self, size: int) -> bytes:
        data = self._opening.read(size)
        data += self._rest.read(size - len(data))
        self.consumed += len(data)
        return data

    def seek(self, offset: int) -> None:
        raise OSError("cannot seek in a stream")


def _unpacked(stream: _Rewound, packed_size: int, emit: Emit) -> Iterator[bytes]:
    total = 0
    chunk = b""
    with gzip.GzipFile(fileobj=stream, mode="rb") as file:
        try:
            while part := file.read1(_CHUNK):
                chunk += part
                total += len(part)
                expected = total * packed_size // stream.consumed
                if total > _ENOUGH_TO_EXTRAPOLATE and expected > 2 * LARGEST_COPY:
                    raise _too_large(LARGEST_COPY)
                if len(chunk) >= _CHUNK:
                    yield chunk
                    chunk = b""
        except EOFError:
            if not total:
                raise BadInput("is a gzip file that was cut short") from None
            emit(Notice("The gzip file was cut short: reading what there is.", warning=True))
    yield chunk


def _as_utf8(chunks: Iterable[bytes], encoding: str) -> Iterable[bytes]:
    if encoding == "utf_8":
        return chunks
    return (
        text.encode(errors="replace") for text in codecs.iterdecode(chunks, encoding, "replace")
    )


def _limited(chunks: Iterable[bytes], limit: int, emit: Emit) -> Iterator[bytes]:
    total = 0
    for count, chunk in enumerate(chunks, 1):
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
