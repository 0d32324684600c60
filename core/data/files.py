"""The TOML tables that ship inside the package."""

from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import msgspec

# Its wheels are compiled, so it reads the tables three times as fast as tomllib.
import tomli
from packaging.specifiers import SpecifierSet
from packaging.version import Version

T = TypeVar("T")


class Row(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table or a row of one. A misspelt key is an error."""


class Table(Row, frozen=True, kw_only=True):
    format: int
    checked_on: str
    sources: dict[str, str]


def read_table(package: str, name: str) -> dict[str, Any]:
    folder = next(iter(import_module(package).__path__))
    return tomli.loads(Path(folder, name).read_text(encoding="utf-8"))


def load(name: str, shape: type[T], package: str = "cudafix.core.data") -> T:
    try:
        return msgspec.convert(read_table(package, f"{name}.toml"), shape, dec_hook=_parsed)
    except msgspec.ValidationError as error:
        raise ValueError(f"{name}.toml: {error}") from error


def _parsed(kind: type, text: str) -> Version | SpecifierSet:
    return Version(text) if kind is Version else SpecifierSet(text)
