"""Packages from conda-forge, put in cudafix's own folder by the user's own conda."""

from collections.abc import Sequence
from pathlib import Path

from cudafix.core.model.plan import Prepare
from cudafix.core.model.snapshot import Snapshot

NO_CONDA = "conda-forge has it, but there is no conda, mamba or micromamba here"
_UNLISTED = {"CONDA_REGISTER_ENVS": "false", "MAMBA_REGISTER_ENVS": "false"}


def conda_step(
    snapshot: Snapshot, title: str, prefix: Path, packages: Sequence[str], size: int
) -> Prepare | None:
    """None where no conda is installed."""
    found = [snapshot.tools[n] for n in ("micromamba", "mamba", "conda") if n in snapshot.tools]
    if not found and snapshot.probed:
        return None
    argv = (
        *(str(found[0]) if found else "conda", "create", "--yes", "--prefix", str(prefix)),
        *("--override-channels", "--channel", "conda-forge", *packages),
    )
    return Prepare(title, argv, prefix.parent, _UNLISTED, space_needed=size)
