"""The TOML tables that ship inside the package."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

# Its wheels are compiled, so it reads the tables three times as fast as tomllib.
import tomli


def read_table(package: str, name: str) -> dict[str, Any]:
    folder = next(iter(import_module(package).__path__))
    return tomli.loads(Path(folder, name).read_text(encoding="utf-8"))


@cache
def table(name: str) -> dict[str, Any]:
    return read_table("cudafix.core.data", f"{name}.toml")


def checked_on() -> str:
    """The day up to which releases are known, as 2026-12-25."""
    return str(table("releases")["checked_on"])
