"""What is at one path, and what a change did there."""

import hashlib
import os
import re
import stat
from collections.abc import Iterable
from typing import NamedTuple

SMALL_FILE_BYTES = 256 << 10
BYTECODE_FOLDER = "__pycache__"

_DIGEST_LENGTH = 32


class Entry(NamedTuple):
    """A tuple, because an environment has 100,000 of them and each is stored as a JSON list."""

    mode: int
    size: int
    modified: int  # nanoseconds
    status_changed: int
    inode: int
    content: str = ""  # a link's destination, or a file's digest once it is known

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
    doubtful: bool = False  # `after` may be somebody's own work, so undo keeps it

    @property
    def is_folder(self) -> bool:
        return all(entry.is_folder for entry in (self.before, self.after) if entry)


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


def matches(found: Entry | None, expected: Entry | None, path: str = "") -> bool:
    """Whether the content is the same. `path` is read only if the file's status leaves it open."""
    if found is None or expected is None:
        return found is expected
    if found.kind != expected.kind or not found.is_file:
        return (found.kind, found.content) == (expected.kind, expected.content)
    if found.size != expected.size or found[1:5] == expected[1:5]:
        return found.size == expected.size
    if expected.content and (found.content or path):
        return (found.content or file_digest(path)) == expected.content
    # Only whole seconds survive a copy, such as a container image's layer.
    unit = 1 if found.inode == expected.inode else 10**9
    return found.modified // unit == expected.modified // unit


def digest(content: bytes) -> str:
    return shorten(hashlib.sha256(content).hexdigest())


def file_digest(path: str) -> str:
    """Empty for a file that cannot be read."""
    whole = hashlib.sha256()
    try:
        with open(path, "rb", buffering=0) as file:
            while block := file.read(1 << 18):
                whole.update(block)
    except (FileNotFoundError, PermissionError):
        return ""
    return shorten(whole.hexdigest())


def shorten(sha256: str) -> str:
    return sha256[:_DIGEST_LENGTH]


def is_bytecode(path: str) -> bool:
    """Python writes it by itself whenever an environment is used."""
    return f"/{BYTECODE_FOLDER}/" in f"{path}/"


def source_of(bytecode: str) -> str:
    folder, _, name = bytecode.rpartition(f"/{BYTECODE_FOLDER}/")
    return f"{folder}/{name.partition('.')[0]}.py"


def is_shared_list(path: str) -> bool:
    """Every install appends to these, in place."""
    return path.endswith(("/conda-meta/history", "/easy-install.pth"))


def behind_links(differences: Iterable[Difference]) -> tuple[str, ...]:
    """How the paths begin that only seem to exist, as a changed folder is at present a link."""
    swapped = (
        d.path for d in differences if d.before and d.after and d.before.kind != d.after.kind
    )
    return tuple(f"{path}/" for path in swapped if os.path.islink(path))


def name_briefly(paths: Iterable[str], most: int = 6) -> str:
    """Many files of one package are named by its folder."""
    groups: dict[str, list[str]] = {}
    for path in sorted(set(paths)):
        package = re.match(r".*?/(?:site|dist)-packages/[^/]+", path)
        groups.setdefault(package[0] if package else path, []).append(path)
    names = [
        members[0] if len(members) == 1 else f"{len(members)} files of {folder}"
        for folder, members in groups.items()
    ]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
