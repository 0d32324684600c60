"""A simulated power cut: whatever was written and never flushed keeps its name and loses its data.

That is what ext4 and XFS leave of a new file. Names, which they journal in order, all survive.
"""

import os
from pathlib import Path

from cudafix.core.system import files


class Disk:
    """Knows which data below `folder` is durable. What is there at first counts as such."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._log = self.folder / "flushed"
        self._log.write_text("".join(_line(found) for _, found in self._files()))

    def record_flushes(self):
        """For a child process: its flushes are noted, and wait for no real disk."""
        log = os.open(self._log, os.O_WRONLY | os.O_APPEND)

        def everything(_):
            os.write(log, "".join(_line(found) for _, found in self._files()).encode())

        os.fsync = lambda descriptor: os.write(log, _line(os.fstat(descriptor)).encode())
        files._flush_filesystem = everything

    def cut(self):
        """Returns the number of files that lost data."""
        flushed = [tuple(map(int, line.split())) for line in self._log.read_text().splitlines()]
        durable, sizes = set(flushed), {inode: size for inode, size, _ in flushed}
        lost = 0
        for path, found in self._files():
            if found.st_size and (found.st_ino, found.st_size, found.st_mtime_ns) not in durable:
                # A journal only grows, so it keeps what it had at its last flush.
                os.truncate(path, sizes.get(found.st_ino, 0) if path.suffix == ".jsonl" else 0)
                os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))
                lost += 1
        return lost

    def _files(self):
        for parent, _, names in os.walk(self.folder):
            for path in (Path(parent, name) for name in names):
                if path != self._log and not path.is_symlink() and path.is_file():
                    yield path, path.stat()


def _line(found):
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}\n"
