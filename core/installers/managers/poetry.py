"""A project that Poetry locks and installs."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from packaging.markers import Marker

from cudafix.core.installers.arguments import any_install, option, own_words, verb_of
from cudafix.core.installers.installer import Installer
from cudafix.core.installers.manifest import (
    Manifest,
    declare_index,
    inline,
    is_projects,
    key_of,
    project_of,
    specifier_for,
    unless_missing,
)
from cudafix.core.installers.request import TORCH_FAMILY, PackageRequest, Place, name_of
from cudafix.core.installers.shell import Found, Shell, active_unless_base, folder_holding
from cudafix.core.installers.tool import removal, tool_for
from cudafix.core.model.command import InstallCommand
from cudafix.core.model.fact import Absent
from cudafix.core.model.plan import Argv, Effects, Install, Step
from cudafix.core.model.snapshot import Manager, Target
from cudafix.core.packages.requirements import applies
from cudafix.core.system.folders import home_folder
from cudafix.core.system.reading import names_in, read_text, real

_CHANGING = ("add", "install", "remove", "sync", "update")


def _read(arguments: Argv) -> InstallCommand | None:
    verb, rest = verb_of(arguments)
    return any_install("poetry", rest) if verb in _CHANGING else None


def _enter(shell: Shell, arguments: Argv) -> Found:
    if verb_of(arguments)[0] not in ("run", *_CHANGING):
        return None
    if active := active_unless_base(shell.environ):
        return shell.activate(active, "Poetry uses the active environment")
    start = shell.path(option(own_words(arguments), "-C", "--directory", "-P", "--project"))
    project = folder_holding("pyproject.toml", start)
    if prefixes := _environments(project, shell.environ) if project else []:
        return shell.activate(prefixes[0], "Poetry made it for this project")
    if shell.environ.get("POETRY_VIRTUALENVS_CREATE") in ("0", "false"):
        return None
    return Absent("Poetry's environment for this project was not found: name it with --python")


def _manifest(prefix: Path, environ: Mapping[str, str], cwd: Path) -> Path | None:
    projects = filter(None, (folder_holding("poetry.lock", at) for at in (prefix.parent, cwd)))
    owning = (each for each in projects if real(prefix) in map(real, _environments(each, environ)))
    return next((project / "pyproject.toml" for project in owning), None)


def _environments(project: Path, environ: Mapping[str, str]) -> list[Path]:
    """Poetry prefers .venv, and names the others after a hash of the project's path."""
    from base64 import urlsafe_b64encode
    from hashlib import sha256

    if os.path.isdir(project / ".venv"):
        return [project / ".venv"]
    cache = Path(environ.get("XDG_CACHE_HOME") or home_folder(environ) / ".cache", "pypoetry")
    folder = Path(
        environ.get("POETRY_VIRTUALENVS_PATH")
        or Path(environ.get("POETRY_CACHE_DIR") or cache, "virtualenvs")
    )
    digest = urlsafe_b64encode(sha256(bytes(real(project))).digest()).decode()[:8]
    names = [name for name in names_in(folder) if f"-{digest}-py" in name]
    chosen = read_text(folder / "envs.toml")  # what `poetry env use` recorded

    def is_chosen(name: str) -> bool:
        stem, _, minor = name.rpartition("-py")
        return f'[{stem}]\nminor = "{minor}"' in chosen

    return [folder / name for name in sorted(names, key=is_chosen, reverse=True)]


def _steps(place: Place, request: PackageRequest, *, installs: bool = True) -> tuple[Step, ...]:
    (target, path), snapshot = project_of(place), place.snapshot
    manifest, poetry = Manifest(path, snapshot), snapshot.tools.get("poetry")
    for name in map(name_of, request.remove):
        _remove(manifest, name)
    for name, each in zip(request.names, request.requirements, strict=True):
        specifier = specifier_for(request, each).replace("===", "==")
        _require(manifest, target, name, specifier, request.index_of(each))
    # `poetry lock` would move every package in Poetry 1, and Poetry 2 lacks the option against it.
    action = ("update", "--no-interaction", *(() if installs else ("--lock",)))
    update = Install(
        f"Lock and install {request}" if installs and request.add else "Update poetry.lock",
        (str(poetry or "poetry"), *action, *request.names, *map(name_of, request.remove)),
        request.additions(snapshot) if installs else (),
        variables={"VIRTUAL_ENV": str(target.prefix)},
        cwd=path.parent,
        effects=Effects(
            "poetry", request.add, request.index, project_files=(path.with_name("poetry.lock"),)
        ),
    )
    removed = removal(place, request) if installs else ()
    setup = tool_for(place).setup if removed else ()
    return unless_missing(poetry, (*manifest.edit(request), *setup, *removed, update))


def _tables(manifest: Manifest) -> list[Any]:
    settings = manifest.get("tool", "poetry")
    groups = (group.get("dependencies", {}) for group in settings.get("group", {}).values())
    return [settings.get("dependencies", {}), settings.get("dev-dependencies", {}), *groups]


def _require(manifest: Manifest, target: Target, name: str, specifier: str, index: str) -> None:
    """Poetry 2 reads the standard lists, and its own tables then only add the source."""
    lists = [listed for _, _, listed in manifest.requirement_lists()]
    is_standard = any([manifest.repin(listed, name, specifier) for listed in lists])
    tables = [(table, key) for table in _tables(manifest) if (key := key_of(table, name))]
    if not (is_standard or tables) and "dependencies" in manifest.get("project"):
        manifest.get("project", "dependencies").append(f"{name}{specifier}")
        is_standard = True
    if not tables and (index or not is_standard):
        table = manifest.table("tool", "poetry", "dependencies")
        table[name] = inline() if is_standard else "*"
        tables = [(table, name)]
    if not (specifier or index):  # any release will do, so the user's choice stands
        return
    source = ""
    if index:
        source = declare_index(
            manifest.table("tool", "poetry"), "source", index, priority="explicit"
        )
    version = specifier.removeprefix("==") or "*"
    for table, key in tables:
        if isinstance(table[key], str):
            table[key] = inline(version=version, source=source) if source else version
            continue
        for entry in table[key] if isinstance(table[key], list) else [table[key]]:
            if _holds(entry, target):
                _set(entry, "" if is_standard and "version" not in entry else version, source, name)
        if not table[key]:
            del table[key]


def _set(entry: Any, version: str, source: str, name: str) -> None:
    for place in ("url", "git", "path", "rev", "branch", "tag", "develop"):
        entry.pop(place, None)
    if version:
        entry["version"] = version
    if source:
        entry["source"] = source
    elif name in TORCH_FAMILY:
        entry.pop("source", None)


def _holds(entry: Mapping[str, str], target: Target) -> bool:
    marker = Marker(entry["markers"]) if "markers" in entry else None
    return entry.get("platform", "linux") == "linux" and applies(marker, target)


def _remove(manifest: Manifest, name: str) -> None:
    for _, _, listed in manifest.requirement_lists():
        manifest.drop(listed, name)
    for table in _tables(manifest):
        table.pop(key_of(table, name) or name, None)


INSTALLER = Installer(
    Manager.POETRY,
    rank=3,
    owns=partial(is_projects, manager=Manager.POETRY),
    steps=_steps,
    record=partial(_steps, installs=False),
    programs="poetry",
    read=_read,
    enter=_enter,
    project_files=("pyproject.toml", "poetry.lock"),
    manifest=_manifest,
)
