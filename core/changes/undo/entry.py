"""What is at one path, and what a change did there."""

import hashlib
import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

SMALL_FILE_BYTES = 256 << 10


class Entry(NamedTuple):
    """A tuple, because an environment has 100,000 of them and each is stored as a JSON list."""

    mode: int
    size: int
    modified: int  # nanoseconds
    status_changed: int
    inode: int
    content: str = ""  # a link's destination, or a small file's digest once it is needed

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_small(self) -> bool:
        return self.size <= SMALL_FILE_BYTES


class Difference(NamedTuple):
    path: str
    before: Entry | None
    after: Entry | None


def read_entry(path: str) -> Entry | None:
    """None for nothing, and for sockets and devices, which no installer makes."""
    try:
        found = os.lstat(path)
        content = os.readlink(path) if stat.S_ISLNK(found.st_mode) else ""
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    if stat.S_IFMT(found.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
        return None
    times = found.st_mtime_ns, found.st_ctime_ns
    return Entry(found.st_mode, found.st_size, *times, found.st_ino, content)


def behind_links(differences: Iterable[Difference]) -> tuple[str, ...]:
    """How the paths begin that only seem to exist, as a changed folder is at present a link."""
    swapped = (
        d.path for d in differences if d.before and d.after and d.before.kind != d.after.kind
    )
    return tuple(f"{path}/" for path in swapped if os.path.islink(path))


def with_digest(entry: Entry | None, path: str) -> Entry | None:
    if not (entry and entry.is_file and entry.is_small):
        return entry
    try:
        with open(path, "rb") as file:
            return entry._replace(content=digest(file.read()))
    except (FileNotFoundError, PermissionError):
        return entry


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def same(one: Entry | None, other: Entry | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.mode == other.mode and same_content(one, other)


def same_content(one: Entry, other: Entry) -> bool:
    """Large files go by size and whole seconds, which also survive a container image's layers."""
    if not one.is_file or (one.content and other.content):
        return one.content == other.content
    return (one.size, one.modified // 10**9) == (other.size, other.modified // 10**9)
