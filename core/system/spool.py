"""The private file that keeps a command's output, and that viewers follow as it grows."""

import os
from pathlib import Path
from typing import BinaryIO

from cudafix.core.model.errors import BadInput, CudafixError
from cudafix.core.model.units import human_size
from cudafix.core.system.folders import make_private

OUTPUT_LIMIT = 2 << 30


def open_spool(path: Path) -> BinaryIO:
    make_private(path.parent)
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab", buffering=0)


def append_output(spool: BinaryIO, block: bytes) -> None:
    try:
        while block:
            block = block[spool.write(block) :]
    except OSError as error:
        raise CudafixError(f"the command's output could not be saved: {error.strerror}") from error
    if spool.tell() > OUTPUT_LIMIT:
        raise BadInput(
            f"the command printed more than {human_size(OUTPUT_LIMIT)} and was stopped: "
            "give a shorter one, or use --timeout"
        )
