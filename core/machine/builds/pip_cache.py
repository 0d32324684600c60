"""Where pip got the sdist from which it built a wheel that it then cached."""

import json
from collections.abc import Mapping
from pathlib import Path

from cudafix.core.system.reading import read_text


def cached_origin(variables: Mapping[str, str], name: str, version: str) -> str:
    """The only record of a package that came through --find-links. Empty where there is none."""
    caches = variables.get("XDG_CACHE_HOME") or f"{variables.get('HOME', '')}/.cache"
    cache = Path(variables.get("PIP_CACHE_DIR") or f"{caches}/pip")
    prefix = f"{name.replace('-', '_')}-{version}-"
    for wheel in sorted(cache.glob("wheels/*/*/*/*/*.whl")):
        if wheel.name.lower().startswith(prefix):
            try:
                return str(json.loads(read_text(wheel.with_name("origin.json")))["url"])
            except (LookupError, TypeError, ValueError):
                continue
    return ""
