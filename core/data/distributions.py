"""Which well-known distribution provides a module."""

from functools import cache

import msgspec
from packaging.utils import canonicalize_name

from cudafix.core.data.files import read_table


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    plain: frozenset[str]
    by_module: dict[str, str]
    repositories: dict[str, str]


@cache
def _table() -> _Table:
    return msgspec.convert(read_table("cudafix.core.data", "distributions.toml"), _Table)


def distribution_of(module: str) -> str:
    """Empty for a module that is not well known."""
    table, parts = _table(), module.split(".")
    renamed = table.by_module.get(".".join(parts[:2])) or table.by_module.get(parts[0])
    name = canonicalize_name(parts[0])
    return renamed or (name if name in table.plain or parts[0] in table.repositories else "")


def is_well_known(distribution: str) -> bool:
    table = _table()
    in_tables = distribution in table.plain or distribution in table.by_module.values()
    return in_tables or bool(repository_of(distribution))


def repository_of(distribution: str) -> str:
    """OWNER/NAME on GitHub, for one that must not be taken from PyPI."""
    repositories = _table().repositories.items()
    return next(
        (path for name, path in repositories if canonicalize_name(name) == distribution), ""
    )
