"""Which distribution to install for a module, and who vouches for that name.

A name that is known only from a log is never installed: anyone can publish a package under it.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from cudafix.core.data.distributions import distribution_of, is_well_known, repository_of
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.packages.requirements import mentioned_by
from cudafix.core.system.reading import read_text

_PROJECT_FILES = (
    *("requirements*.txt", "requirements/*.txt", "environment*.y*ml"),
    *("pyproject.toml", "setup.cfg", "setup.py"),
)
_BOUND = r" *(?:[<>]=?|[=~!]=) *\d[\w.*]*"
# Alone on a line, in quotes in a list, or as a key of Poetry's.
_LISTED = re.compile(
    r"""(?:^[ \t-]*["']?|[\[,] *["'])([A-Za-z][\w.-]*)(?:\[[\w, -]*\])?"""
    rf"""({_BOUND}(?: *,{_BOUND})*)?(?= *(?:["';#\\]|\r?$|= *"[\^~<>=*\d]))""",
    re.MULTILINE,
)
# It needs no libGL, which servers lack.
_FOR_SERVERS = {"opencv-python": "opencv-python-headless"}
_SPELLINGS = ("{}", "{}-headless", "{}-gpu", "{}-cpu", "py{}", "python-{}", "{}-python")


class Vouched(NamedTuple):
    name: str
    bounds: str
    by: str


def vouched_for(word: str, snapshot: Snapshot, cwd: Path) -> Iterator[Vouched]:
    """Distributions that may provide a module or a package of this name, the likeliest first."""
    own = canonicalize_name(word.partition(".")[0])
    listed = distribution_of(word) or (own if is_well_known(own) else "")
    if repository_of(listed):
        return
    stem = listed or own
    names = [each.format(stem) for each in _SPELLINGS] + [canonicalize_name(word)]
    names = [name for name in dict.fromkeys(names) if name not in snapshot.packages]
    project = project_requirements(cwd)
    yield from (project[name] for name in names if name in project)
    if listed in names:
        yield Vouched(_FOR_SERVERS.get(listed, listed), "", "cudafix's table of import names")
    for name in names:
        if askers := mentioned_by(snapshot, name):
            yield Vouched(name, "", f"the metadata of {askers[0]}")


def project_requirements(cwd: Path) -> dict[str, Vouched]:
    """By name, what the project's files list."""
    found: dict[str, Vouched] = {}
    for path in (path for pattern in _PROJECT_FILES for path in sorted(cwd.glob(pattern))):
        text = read_text(path, 1 << 20)
        if path.suffix != ".txt":
            lists = r"(?:requires?|dependencies)\]?\W.*?(?:\]\s*[,)]?\s*$|\n\n|\Z)"
            text = "\n".join(re.findall(lists, text, re.DOTALL | re.MULTILINE))
        for written, bounds in _LISTED.findall(text):
            name = canonicalize_name(written)
            found.setdefault(name, Vouched(name, bounds.replace(" ", ""), path.name))
    return found
