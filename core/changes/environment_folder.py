"""Where cudafix keeps what belongs to one environment."""

import hashlib
import os
from pathlib import Path

from cudafix.core.system.folders import state_folder


def environment_key(prefix: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(prefix))).hexdigest()[:12]


def environment_folder(prefix: Path) -> Path:
    return state_folder() / "environments" / environment_key(prefix)
