"""A snapshot as JSON: the "machine" key of a report."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

from cudafix.core.model.fact import Absent, Unknown
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.system.redact import redact

RECORD_FORMAT = 1


def machine_record(snapshot: Snapshot) -> dict[str, Any]:
    """A fact is its value, {"absent": reason} or {"unknown": reason}."""
    packages = sorted(snapshot.packages.items())
    return {
        "format": RECORD_FORMAT,
        "probed": snapshot.probed,
        "host": _plain(snapshot.host),
        "hardware": _plain(snapshot.hardware),
        "python": _plain(snapshot.target),
        "torch": _plain(snapshot.torch),
        "companions": _plain(snapshot.companions),
        "extensions": _plain(snapshot.extensions),
        "packages": {name: str(package.version) for name, package in packages},
        "damaged_packages": {name: each.problem for name, each in packages if each.problem},
        "toolkits": _plain(snapshot.toolkits),
        "build_toolkit": _plain(snapshot.build_toolkit),
        "compilers": _plain(snapshot.compilers),
        "host_compiler": _plain(snapshot.host_compiler),
        "cxx_compiler": _plain(snapshot.cxx_compiler),
        "tools": _plain(snapshot.tools),
        "variables": {name: redact(value) for name, value in snapshot.variables.items()},
    }


def _plain(value: object) -> object:
    match value:
        case Absent(reason):
            return {"absent": reason}
        case Unknown(reason):
            return {"unknown": reason}
        case Enum():
            return value.value
        case None | bool() | int() | str():
            return value
        case tuple():
            return [_plain(item) for item in value]
        case Mapping():
            return {name: _plain(item) for name, item in value.items()}
        case _ if is_dataclass(value):
            return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
        case _:
            return str(value)  # a path or a version
