"""What was piped into cudafix, for every replay of the command to read from its start."""

import contextlib
import os
import select
import stat
import tempfile
import threading
from collections.abc import Iterator

from cudafix.core.model.errors import CudafixError

_BLOCK = 1 << 16
_LARGEST_RECORD = 2 << 30
_POLL_SECONDS = 0.05


class PipedInput:
    """A pipe is read only as far as a replay reads it, since it may be endless or idle."""

    def __init__(self, descriptor: int) -> None:
        self._source = descriptor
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

    def _keep(self, record: int, block: bytes, offset: int) -> None:
        kept = 0
        if not self._lost and offset < _LARGEST_RECORD:
            with contextlib.suppress(OSError):
                kept = os.pwrite(record, block, offset)
        self._lost = kept < len(block)
