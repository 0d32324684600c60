"""Files that every install appends to. Later lines in them are kept, and are no conflict."""

import stat
from pathlib import Path

from cudafix.core.changes.undo.checkpoint import Checkpoint
from cudafix.core.changes.undo.entry import Difference, Entry, digest
from cudafix.core.system import files

_NAMES = ("/conda-meta/history", "/easy-install.pth")


def is_shared_list(difference: Difference) -> bool:
    return difference.path.endswith(_NAMES) and Path(difference.path).is_file()


def take_out(checkpoint: Checkpoint, difference: Difference) -> bool:
    """Remove only our lines from a list that has grown since. False for any other file."""
    if not is_shared_list(difference):
        return False
    path, before, after = Path(difference.path), difference.before, difference.after
    content = path.read_bytes()
    if after and _starts_with(content, after):
        if len(content) == after.size or (before and not checkpoint.holds(str(path), before)):
            return False
        earlier = Path(checkpoint.saved(str(path))).read_bytes() if before else b""
        files.write_whole(path, earlier + content[after.size :], stat.S_IMODE(after.mode))
        return True
    # Ours are out already, or were rewritten past recognition.
    return after is not None and not (before and digest(content) == before.content)


def _starts_with(content: bytes, entry: Entry) -> bool:
    if entry.is_small:
        return digest(content[: entry.size]) == entry.content
    return len(content) >= entry.size
