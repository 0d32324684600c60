"""What counts as an entry of a cache that refills itself. Nothing else may be cleared."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cudafix.core.model.plan import Argv
from cudafix.core.system.folders import home_folder

# pip's settings can put its cache anywhere, so its built wheels are known by their layout.
_PIP_WHEEL = re.compile(r"/wheels(?:/[0-9a-f]{2}){3}/[0-9a-f]{50}(?:/[^/]+)?$")
_USUAL_PLACE = re.compile(
    r"/(?:torch_extensions|torchinductor_[^/]+|\.triton/cache|\.cache/(?:pip|uv|flashinfer))/[^/]"
)
_BUILD_CACHE_VARIABLES = ("TORCH_EXTENSIONS_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")
_SIGNS_OF_A_BUILD = ("build.ninja", "lock", ".ninja_lock", "*.cubin", "*.ttir", "*.cpython-*.so")
_CACHE_COMMANDS = {("pip", "cache", "remove"), ("uv", "cache", "clean")}


def is_cache_entry(path: Path, environ: Mapping[str, str], own_cache: Path) -> bool:
    if not path.is_absolute() or ".." in path.parts:
        return False
    # A cache is often a link to a larger disk, but a link inside one may lead anywhere.
    real = path.parent.resolve() / path.name
    if _PIP_WHEEL.search(str(real)) or _USUAL_PLACE.search(str(real)):
        return True
    if any(root.resolve() in real.parents for root in (own_cache, *_usual_roots(environ))):
        return True
    # Such a variable may name a folder that holds other things too, even the home folder.
    named = (Path(environ[name]) for name in _BUILD_CACHE_VARIABLES if environ.get(name))
    return any(root.resolve() in real.parents for root in named) and _is_build(real)


def is_cache_command(argv: Argv) -> bool:
    words = [re.sub(r"[\d.]+$", "", os.path.basename(word)) for word in argv]
    tool = words[2:] if words[1:2] == ["-m"] else words
    return tuple(tool[:3]) in _CACHE_COMMANDS


def _usual_roots(environ: Mapping[str, str]) -> Iterator[Path]:
    home = home_folder(environ)
    caches = Path(environ.get("XDG_CACHE_HOME") or home / ".cache")
    yield from (caches / "pip", caches / "uv", caches / "torch_extensions", home / ".triton/cache")


def _is_build(path: Path) -> bool:
    if path.is_dir():
        return any(next(path.glob(sign), None) for sign in _SIGNS_OF_A_BUILD)
    return not path.exists() or any(path.match(sign) for sign in _SIGNS_OF_A_BUILD)
