"""Changing files so that a kill leaves the old or the new one, and hard links are never written."""

import contextlib
import errno
import itertools
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from cudafix.core.model.errors import StepFailed
from cudafix.core.model.units import human_size

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)

_SPARE_BYTES = 1 << 20
_MOST_FLUSHED_SINGLY = 200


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
    flush([path.parent])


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


def copy_over(source: str, path: Path) -> None:
    draft = draft_of(path)
    try:
        copy_exactly(source, draft)
        flush([draft])
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    flush([path.parent])


def link_or_copy(source: str | Path, copy: str | Path) -> None:
    try:
        os.link(source, copy, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, copy, follow_symlinks=False)


def keep_as(source: str, place: Path) -> None:
    """Give a file, a link or a folder a second home, which outlasts the first and a power cut."""
    if os.path.isdir(source) and not os.path.islink(source):
        shutil.copytree(source, place, symlinks=True, copy_function=link_or_copy)
    else:
        link_or_copy(source, place)
    flush([place.parent] if place.is_symlink() else [place, place.parent])


def unused_name(folder: Path, relative: str) -> Path:
    """`folder/relative`, or the same below a numbered folder if that place is taken."""
    roots = itertools.chain([folder], (folder / str(number) for number in itertools.count(2)))
    places = (root / relative for root in roots)
    return next(p for p in places if not os.path.lexists(p) and _is_below_folders(p, folder))


def flush(paths: Iterable[str | Path]) -> None:
    """Wait until these files and folders, all on one filesystem, are on the disk."""
    paths = list(paths)
    for path in paths:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                if len(paths) > _MOST_FLUSHED_SINGLY:
                    return _flush_filesystem(descriptor)
                os.fsync(descriptor)
            except OSError as error:
                if error.errno != errno.EINVAL:  # some filesystems cannot flush a folder
                    raise
            finally:
                os.close(descriptor)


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


def own_bytes(folder: Path) -> int:
    """What deleting it would free. A file that is also linked elsewhere frees nothing."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                found = os.lstat(f"{parent}/{name}")
                total += found.st_size if found.st_nlink == 1 else 0
    return total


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


def _flush_filesystem(descriptor: int) -> None:
    import ctypes

    if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _is_below_folders(path: Path, top: Path) -> bool:
    between = (parent for parent in path.parents if top in parent.parents)
    return not any(p.is_symlink() or p.is_file() for p in between)


def _copy_owner(source: str | Path, copy: str | Path) -> None:
    """Only root may give a file away, and a filesystem may know no owners."""
    with contextlib.suppress(OSError):
        wanted, present = os.stat(source), os.stat(copy)
        if (wanted.st_uid, wanted.st_gid) != (present.st_uid, present.st_gid):
            os.chown(copy, wanted.st_uid, wanted.st_gid)
