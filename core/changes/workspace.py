"""The folder that a download or a build fills.

While a step fills an empty folder, a marker lies beside it. Whoever finds the marker after a
crash knows that the folder is half made, however whole it looks.
"""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from cudafix.core.changes.lock import try_lock
from cudafix.core.model.errors import StepFailed
from cudafix.core.model.plan import Prepare
from cudafix.core.system import files
from cudafix.core.system.folders import cache_folder, is_unfinished, make_private, unfinished_marker
from cudafix.core.system.process import Control


def is_own(folder: Path, cache: Path) -> bool:
    return cache.resolve() in folder.resolve().parents


@contextlib.contextmanager
def filling(step: Prepare, control: Control) -> Iterator[None]:
    """If the block raises, a folder that was empty before it is removed."""
    folder = step.folder
    make_private(folder.parent)
    with _lock_file(folder) as lock:
        # Runs on two environments may want the same toolkit at once.
        while not try_lock(lock.fileno()):
            if control.cancelled:
                raise StepFailed(f"another run is filling {folder}")
            time.sleep(0.1)
        if step.fresh and not _is_empty(folder) and not is_own(folder, cache_folder()):
            raise StepFailed(f"{folder} is not cudafix's own to empty")
        if step.fresh or is_unfinished(folder) or _is_empty(folder):
            unfinished_marker(folder).touch(0o600)
            files.remove(folder)
        try:
            files.require_space(folder, step.space_needed, "for this step")
            make_private(folder)
            yield
        except BaseException:
            _discard(folder)
            raise
        unfinished_marker(folder).unlink(missing_ok=True)


def discard_if_unfinished(folder: Path) -> None:
    if is_unfinished(folder):
        with _lock_file(folder) as lock:
            if try_lock(lock.fileno()):
                _discard(folder)


def _discard(folder: Path) -> None:
    if is_unfinished(folder):
        files.remove(folder)
        unfinished_marker(folder).unlink()


def _is_empty(folder: Path) -> bool:
    return not folder.exists() or not any(folder.iterdir())


def _lock_file(folder: Path) -> BinaryIO:
    return open(folder.with_name(f".{folder.name}.lock"), "ab")
