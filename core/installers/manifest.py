"""Editing a project's TOML manifest, so that its comments and layout stay."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cudafix.core.installers.request import PackageRequest, Place, exact_version, expected_version
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Install, Manual, Step, WriteFile
from cudafix.core.model.snapshot import Manager, Snapshot, Target
from cudafix.core.packages.requirements import admits, applies
from cudafix.core.system.edits import edit_file, exact_text
from cudafix.core.system.reading import read_text

LOCK_FILES = {
    Manager.UV_PROJECT: "uv.lock",
    Manager.POETRY: "poetry.lock",
    Manager.PIXI: "pixi.lock",
}


class Manifest:
    def __init__(self, path: Path, snapshot: Snapshot) -> None:
        import tomlkit

        self.path, self._snapshot = path, snapshot
        self._text = exact_text(path)
        self._document = tomlkit.parse(self._text)

    def get(self, *keys: str) -> Any:
        """An empty dict where there is no such key."""
        found: Any = self._document
        for key in keys:
            found = found.get(key, {})
        return found

    def table(self, *keys: str) -> Any:
        """Made where it is missing."""
        import tomlkit

        found: Any = self._document
        for key in keys:
            if key not in found:
                found[key] = tomlkit.table(is_super_table=key != keys[-1])
            found = found[key]
        return found

    def requirement_lists(self) -> Iterator[tuple[str, str, Any]]:
        """The standard lists: whether each is an extra or a group, its name, and the list."""
        yield "", "", self.get("project", "dependencies")
        for name, listed in self.get("project", "optional-dependencies").items():
            yield "extra", name, listed
        for name, listed in self.get("dependency-groups").items():
            yield "group", name, listed

    def applying(self, listed: Sequence[object]) -> Iterator[tuple[int, Requirement]]:
        """The entries that hold on this machine, with their positions."""
        target, machine = known(self._snapshot.target), self._snapshot.host.machine
        for position, line in enumerate(listed):
            try:
                requirement = Requirement(line if isinstance(line, str) else "")
            except InvalidRequirement:
                continue
            if applies(requirement.marker, target, (), machine):
                yield position, requirement

    def is_installed(self, listed: Sequence[object]) -> bool:
        """No file says which extras and groups were chosen, but the environment shows it."""
        packages = self._snapshot.packages
        return all(
            (package := packages.get(canonicalize_name(each.name)))
            and admits(each.specifier, package.version)
            for _, each in self.applying(listed)
        )

    def repin(self, listed: Any, name: str, specifier: str) -> bool:
        """Whether `name` is listed. Its extras and its marker stay."""
        found = [(at, r) for at, r in self.applying(listed) if canonicalize_name(r.name) == name]
        for position, requirement in found:
            _, semicolon, marker = listed[position].rpartition(";")
            if not specifier:  # any release will do, so the user's choice stands
                continue
            requirement.specifier, requirement.url = _narrowed(requirement, specifier), None
            condition = semicolon + marker if requirement.marker else ""
            requirement.marker = None
            listed[position] = f"{requirement}{condition}"
        return bool(found)

    def drop(self, listed: Any, name: str) -> None:
        for position, requirement in reversed(list(self.applying(listed))):
            if canonicalize_name(requirement.name) == name:
                del listed[position]

    def edit(self, request: object) -> tuple[WriteFile, ...]:
        content = self._document.as_string().rstrip() + self._text[len(self._text.rstrip()) :]
        if "\r\n" in self._text:
            content = re.sub(r"\r?\n", "\r\n", content)
        title = f"Record {request} in {self.path.name}"
        return (edit_file(title, self.path, content),) if content != self._text else ()


def _narrowed(requirement: Requirement, asked: str) -> SpecifierSet:
    """A range keeps those of the user's own bounds that it does not contradict."""
    version = None if asked.startswith("==") else expected_version(asked)
    sides = {each.operator[0] for each in SpecifierSet(asked)}
    bounds = (e for e in requirement.specifier if e.operator[0] in {"<", ">", "!"} - sides)
    kept = [str(each) for each in bounds if version and each.contains(version)]
    return SpecifierSet(",".join((*kept, asked)))


def project_of(place: Place) -> tuple[Target, Path]:
    target = known(place.snapshot.target)
    assert target and target.manifest, "only an installer that owns a package is asked for steps"
    return target, target.manifest


def is_projects(place: Place, request: PackageRequest, name: str, manager: Manager) -> bool:
    """Whether the next sync would take a bare change of this package back."""
    snapshot, target = place.snapshot, known(place.snapshot.target)
    if target is None or target.manager is not manager or request.for_build:
        return False
    return request.moves(snapshot, name) and (
        name not in snapshot.packages or is_locked(target, name)
    )


def is_locked(target: Target, name: str) -> bool:
    """Judged by the name alone, which can only err towards the manifest."""
    if target.manifest is None or target.manager not in LOCK_FILES:
        return False
    files = (target.manifest, target.manifest.with_name(LOCK_FILES[target.manager]))
    named = re.compile(rf"(?i)(?<![\w.-]){name.replace('-', '[-_.]')}(?![a-z0-9_.]|-[a-z])")
    return any(named.search(read_text(path)) for path in files)


def specifier_for(request: PackageRequest, requirement: Requirement) -> str:
    """Where an index decides the build, the pin names none, and so holds on other platforms."""
    version = exact_version(requirement)
    tied = version and request.index_of(requirement)
    return f"=={version.public}" if version and tied else str(requirement.specifier)


def key_of(table: Any, name: str) -> str | None:
    """As the user spelt it."""
    return next((key for key in table if canonicalize_name(key) == name), None)


def inline(**values: object) -> Any:
    import tomlkit

    table = tomlkit.inline_table()
    table.update(values)
    return table


def declare_index(table: Any, key: str, url: str, **settings: object) -> str:
    """The name of the index at `url` in the list `table[key]`, which gains it if need be."""
    import tomlkit

    listed = table.get(key, ())
    for each in listed:
        if each.get("url", "").rstrip("/") == url and "name" in each:
            return str(each["name"])
    name = f"pytorch-{url.rpartition('/')[2]}"
    while any(each.get("name") == name for each in listed):
        name += "-2"
    entry = inline() if isinstance(listed, tomlkit.items.Array) and listed else tomlkit.table()
    entry.update(name=name, url=url, **settings)
    if isinstance(entry, tomlkit.items.Table):
        entry.add(tomlkit.nl())
    if not listed:
        table[key] = tomlkit.aot()
    table[key].append(entry)
    return name


def unless_missing(program: Path | None, steps: Sequence[Step]) -> tuple[Step, ...]:
    """Where the project's tool is not on PATH, its steps are shown for the user to take."""

    def shown(step: Step) -> Step:
        if isinstance(step, WriteFile):
            return Manual(step.title, text=step.diff)
        return Manual(step.title, step.argv) if isinstance(step, Install) else step

    return tuple(steps if program else map(shown, steps))
