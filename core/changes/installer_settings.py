"""Settings of pip and uv that send an install out of the environment, whatever the command says."""

import configparser
import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import tomli

from cudafix.core.model.plan import Argv
from cudafix.core.system.folders import home_folder
from cudafix.core.system.reading import read_text

_REDIRECTING = {"pip": ("target", "prefix", "root", "python"), "uv": ("target", "prefix")}
_UV_TRUE = ("1", "y", "yes", "t", "true", "on")


def redirection(argv: Argv, prefix: Path, environ: Mapping[str, str], cwd: Path) -> str:
    """Which file would send this install elsewhere, or empty."""
    if "install" not in argv:
        return ""
    if argv[1:3] == ("-m", "pip"):
        tool, settings = "pip", _pip_settings(prefix, environ)
    elif os.path.basename(argv[0]) == "uv" and argv[1] == "pip":
        tool, settings = "uv", _uv_settings(environ, cwd)
    else:
        return ""
    for path, options in settings:
        if option := next(filter(options.get, _REDIRECTING[tool]), ""):
            return f"{tool} would install elsewhere: {path} sets {option}"
    return ""


def _pip_settings(
    prefix: Path, environ: Mapping[str, str]
) -> Iterator[tuple[Path, Mapping[str, object]]]:
    for path in _pip_files(prefix, environ):
        settings = configparser.RawConfigParser()
        # pip itself refuses a file that cannot be parsed.
        with contextlib.suppress(configparser.Error, ValueError):
            settings.read(path)
        yield from ((path, settings[part]) for part in ("global", "install") if part in settings)


def _pip_files(prefix: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    named = environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return
    yield from (folder / "pip/pip.conf" for folder in _shared_folders(environ))
    yield from (Path("/etc/pip.conf"), prefix / "pip.conf")
    if os.path.isfile(named):  # it takes the place of the user's own
        yield Path(named)
        return
    yield home_folder(environ) / ".pip/pip.conf"
    yield _own_folder(environ) / "pip/pip.conf"


def _uv_settings(
    environ: Mapping[str, str], cwd: Path
) -> Iterator[tuple[Path, Mapping[str, object]]]:
    for path in _uv_files(environ, cwd):
        with contextlib.suppress(ValueError):  # uv refuses or ignores such a file
            table: object = tomli.loads(read_text(path))
            for key in ("tool", "uv", "pip") if path.name == "pyproject.toml" else ("pip",):
                table = table.get(key) if isinstance(table, dict) else None
            if isinstance(table, dict):
                yield path, table


def _uv_files(environ: Mapping[str, str], cwd: Path) -> Iterator[Path]:
    cwd = cwd.resolve()
    if named := environ.get("UV_CONFIG_FILE"):
        yield cwd / named
        return
    if environ.get("UV_NO_CONFIG", "").lower() in _UV_TRUE:
        return
    # uv reads only the nearest, or its workspace's. To read them all errs on the safe side.
    for folder in (cwd, *cwd.parents):
        yield from (folder / "uv.toml", folder / "pyproject.toml")
    for folder in (_own_folder(environ), *_shared_folders(environ), Path("/etc")):
        yield folder / "uv/uv.toml"


def _own_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CONFIG_HOME") or home_folder(environ) / ".config")


def _shared_folders(environ: Mapping[str, str]) -> Iterator[Path]:
    return map(Path, (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"))
