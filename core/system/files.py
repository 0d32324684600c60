"""Changing files so that a kill leaves the old or the new one, and hard links are never written."""

import contextlib
import os
import shutil
from pathlib import Path

from cudafix.core.model.errors import StepFailed
from cudafix.core.model.units import human_size

_SPARE_BYTES = 1 << 20


def draft_of(path: Path) -> Path:
    """Where the next content of `path` is made. The name is fixed, so a leftover can be found."""
    return path.with_name(f".{path.name}.cudafix-draft")


def write_whole(path: Path, content: bytes, mode: int = 0o600) -> None:
    draft = draft_of(path)
    draft.unlink(missing_ok=True)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _copy_owner(path, draft)
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_link(path: Path, destination: str | Path) -> None:
    draft = draft_of(path)
    draft.unlink(missing_ok=True)
    draft.symlink_to(destination)
    try:
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def copy_exactly(source: str | Path, copy: str | Path) -> None:
    shutil.copy2(source, copy)
    _copy_owner(source, copy)


def remove(path: Path) -> None:
    """A file, a folder or nothing. A link goes, and what it points to stays."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_if_empty(folder: str | Path) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.exists(each))


def has_space(folder: Path, needed: int) -> bool:
    usage = shutil.disk_usage(nearest_existing(folder))
    # Some network filesystems report no size at all.
    return not usage.total or usage.free >= needed + _SPARE_BYTES


def require_space(folder: Path, needed: int, purpose: str) -> None:
    if not has_space(folder, needed):
        existing = nearest_existing(folder)
        raise StepFailed(
            f"not enough space in {existing} {purpose}: {human_size(needed + _SPARE_BYTES)} "
            f"needed, {human_size(shutil.disk_usage(existing).free)} free"
        )


def _copy_owner(source: str | Path, copy: str | Path) -> None:
    """Only root may give a file away, and a filesystem may know no owners."""
    with contextlib.suppress(OSError):
        wanted, present = os.stat(source), os.stat(copy)
        if (wanted.st_uid, wanted.st_gid) != (present.st_uid, present.st_gid):
            os.chown(copy, wanted.st_uid, wanted.st_gid)
