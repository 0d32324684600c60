"""What was piped into cudafix, for every replay of the command to read from its start."""

import contextlib
import fcntl
import os
import select
import stat
import sys
import tempfile
import termios
import threading
from collections.abc import Iterator

from cudafix.core.model.errors import CudafixError

_BLOCK = 1 << 16
_LARGEST_RECORD = 2 << 30
_POLL_SECONDS = 0.05


class PipedInput:
    """A pipe is read only as far as a replay reads it, since it may be endless or idle."""

    def __init__(self, descriptor: int) -> None:
        self._source = os.dup(descriptor)  # 0 is taken in the process that passes it on
        self._is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
        self._is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        self._start = os.lseek(descriptor, 0, os.SEEK_CUR) if self._is_file else 0
        self._record = None if self._is_file else tempfile.TemporaryFile(buffering=0)
        self._lost = False

    @contextlib.contextmanager
    def from_the_start(self) -> Iterator[int]:
        """A descriptor to read it from."""
        if not self._record:
            os.lseek(self._source, self._start, os.SEEK_SET)
            yield self._source
            return
        if self._lost:
            raise CudafixError(
                "the piped input was too large to keep for another run of the command: "
                "give it from a file, as in `cudafix -- CMD < FILE`"
            )
        reading, writing = os.pipe()
        stop = threading.Event()
        feeding = threading.Thread(target=self._feed, args=(self._record.fileno(), writing, stop))
        feeding.start()
        try:
            yield reading
        finally:
            stop.set()
            feeding.join()
            os.close(reading)

    def _feed(self, record: int, pipe: int, stop: threading.Event) -> None:
        os.set_blocking(pipe, False)
        offset, block = 0, b""
        with contextlib.suppress(OSError):
            if self._is_pipe and not os.fstat(record).st_size:
                offset = self._offer_first_block(record, pipe, stop)
            while not stop.is_set():
                if block:
                    if select.select([], [pipe], [], _POLL_SECONDS)[1]:
                        block = block[os.write(pipe, block) :]
                    continue
                block = os.pread(record, _BLOCK, offset)
                if not block and select.select([self._source], [], [], _POLL_SECONDS)[0]:
                    if not (block := os.read(self._source, _BLOCK)):
                        break
                    self._keep(record, block, offset)
                offset += len(block)
        os.close(pipe)

    def _offer_first_block(self, record: int, pipe: int, stop: threading.Event) -> int:
        """A command that never reads must leave the pipe whole, as in `... | while read x`."""
        import ctypes

        while not (stop.is_set() or select.select([self._source], [], [], _POLL_SECONDS)[0]):
            pass
        tee = ctypes.CDLL(None).tee  # copies, and takes nothing out
        size: int = tee(self._source, pipe, ctypes.c_size_t(_BLOCK), os.SPLICE_F_NONBLOCK)
        while size > 0 and _unread(pipe) == size and not stop.wait(_POLL_SECONDS / 5):
            pass
        if size <= 0 or _unread(pipe) == size:
            return 0
        self._keep(record, os.read(self._source, size), 0)
        return size

    def _keep(self, record: int, block: bytes, offset: int) -> None:
        kept = 0
        if not self._lost and offset < _LARGEST_RECORD:
            with contextlib.suppress(OSError):
                kept = os.pwrite(record, block, offset)
        self._lost = kept < len(block)


def _unread(pipe: int) -> int:
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
