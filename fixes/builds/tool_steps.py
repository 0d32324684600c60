"""Steps that run one of cudafix's own small programs, which `cudafix tool --help` lists."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cudafix.core.model.plan import Prepare


def tool_step(title: str, folder: Path, *arguments: str | Path, fresh: bool = False) -> Prepare:
    return Prepare(title, ("cudafix", "tool", *map(str, arguments)), folder, fresh=fresh)


def conda_forge_step(what: str, prefix: Path, packages: Sequence[str], size: int) -> Prepare:
    """`size`: of the download and of what it unpacks to, together."""
    title = f"Download {what} from conda-forge"
    return replace(tool_step(title, prefix, "conda-forge", prefix, *packages), space_needed=size)
