"""Telling a run's own changes from those that somebody made after it."""

import os
import re
from collections.abc import Iterable, Sequence

from cudafix.core.changes.undo import bytecode, shared_lists
from cudafix.core.changes.undo.entry import (
    Difference,
    Entry,
    behind_links,
    read_entry,
    same,
    with_digest,
)

_MOST_NAMED = 6
_NANOSECONDS_OF_DOUBT = 3 * 10**9


def conflicts(changes: Iterable[Sequence[Difference]]) -> list[str]:
    """Paths at which reverting `changes`, newest first, would destroy something else."""
    expected: dict[str, Entry | None] = {}
    found = []
    for differences in changes:
        elsewhere = behind_links(differences)
        for each in differences:
            path = each.path
            if path.startswith(elsewhere):
                expected.setdefault(path, None)
            if bytecode.is_bytecode(path) or shared_lists.is_shared_list(each):
                continue
            now = expected[path] if path in expected else with_digest(read_entry(path), path)
            if not _is_ours(now, each):
                found.append(path)
            expected[path] = each.before
    return found


def split_at(
    last_beat: int, differences: Sequence[Difference]
) -> tuple[list[Difference], list[str]]:
    """For a change that a crash left open: its own differences, and the paths changed since.

    Files that only appeared since are in neither list: they are somebody else's, and stay.
    """
    moment = last_beat + _NANOSECONDS_OF_DOUBT
    own, changed_since = [], []
    for each in differences:
        if not _appeared_after(moment, each):
            own.append(each)
        elif each.before and (bytecode.is_bytecode(each.path) or shared_lists.is_shared_list(each)):
            own.append(each)
        elif each.before:
            changed_since.append(each.path)
    return own, changed_since


def name_briefly(paths: Iterable[str]) -> str:
    """Many files of one package are named by its folder."""
    groups: dict[str, list[str]] = {}
    for path in sorted(set(paths)):
        package = re.match(r".*?/(?:site|dist)-packages/[^/]+", path)
        groups.setdefault(package[0] if package else path, []).append(path)
    names = [
        members[0] if len(members) == 1 else f"{len(members)} files of {folder}"
        for folder, members in groups.items()
    ]
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _is_ours(now: Entry | None, difference: Difference) -> bool:
    """As the change left it, as it was before, or between the two in a revert that was killed."""
    before, after = difference.before, difference.after
    if same(now, after) or same(now, before):
        return True
    if now is None:
        return bool(before and after and before.kind != after.kind)
    return now.is_folder and any(entry and entry.is_folder for entry in (before, after))


def _appeared_after(moment: int, difference: Difference) -> bool:
    after = difference.after
    if after is None or after.is_folder or after.status_changed <= moment:
        return False
    # A new hard link from elsewhere also counts as a change of status, but not to its folder.
    folder = read_entry(os.path.dirname(difference.path))
    return after.modified > moment or bool(folder and folder.modified > moment)
