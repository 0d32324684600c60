"""A workspace that pixi locks and installs, from conda's packages and from wheels."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from cudafix.core.installers.arguments import any_install, option, own_words, verb_of
from cudafix.core.installers.installer import Installer
from cudafix.core.installers.managers.conda import (
    CPU_CHOOSERS,
    Spec,
    conda_name,
    is_condas,
    spec_of,
)
from cudafix.core.installers.manifest import (
    Manifest,
    inline,
    is_locked,
    key_of,
    project_of,
    specifier_for,
    unless_missing,
)
from cudafix.core.installers.request import TORCH_FAMILY, PackageRequest, Place, name_of
from cudafix.core.installers.shell import Found, Shell, folder_holding
from cudafix.core.model.command import InstallCommand
from cudafix.core.model.fact import Absent, known
from cudafix.core.model.plan import Argv, Effects, Install, PackageChange, Step
from cudafix.core.model.snapshot import Manager

_CHANGING = ("add", "install", "reinstall", "remove", "update", "upgrade")
_CONDA, _WHEELS = "dependencies", "pypi-dependencies"


def _read(arguments: Argv) -> InstallCommand | None:
    verb, rest = verb_of(arguments)
    return any_install("pixi", rest) if verb in _CHANGING else None


def _enter(shell: Shell, arguments: Argv) -> Found:
    if verb_of(arguments)[0] not in ("run", *_CHANGING):
        return None
    options = own_words(arguments)
    project = folder_holding(".pixi/envs", shell.path(option(options, "--manifest-path")))
    if project is None:
        return Absent("pixi has not installed this project's environment yet")
    name = option(options, "-e", "--environment") or "default"
    return shell.activate(project / ".pixi/envs" / name, "pixi made it for this project")


def _manifest(prefix: Path, environ: Mapping[str, str], cwd: Path) -> Path | None:
    if prefix.parent.parts[-2:] != (".pixi", "envs"):
        return None
    native = prefix.parents[2] / "pixi.toml"
    return native if os.path.isfile(native) else native.with_name("pyproject.toml")


def _owns(place: Place, request: PackageRequest, name: str) -> bool:
    """pixi puts back any locked package that another tool touched, even at the same version."""
    target = known(place.snapshot.target)
    if target is None or target.manager is not Manager.PIXI:
        return False
    is_new = name not in place.snapshot.packages and not request.for_build
    return is_new or is_condas(place.snapshot, name) or is_locked(target, name)


def _steps(place: Place, request: PackageRequest, *, installs: bool = True) -> tuple[Step, ...]:
    snapshot, workspace = place.snapshot, _Workspace(place)
    for name in map(name_of, request.remove):
        workspace.remove(name, conda_name(snapshot, name))
    again = []
    for name, each in zip(request.names, request.requirements, strict=True):
        from_conda = is_condas(snapshot, name)
        spec = spec_of(snapshot, each)
        if not request.moves(snapshot, name) and not (from_conda and spec.build):
            again.append(spec.name if from_conda else name)
        elif from_conda or (name not in snapshot.packages and not workspace.takes_wheels):
            workspace.require_package(spec)
        else:
            workspace.require_wheel(name, specifier_for(request, each), request.index_of(each))
    action = ("reinstall", *again) if again else ("install",)
    changes = request.changes(snapshot) if installs else ()
    return workspace.steps(str(request), action if installs else ("lock",), changes)


def install_specs(
    place: Place, label: str, specs: Sequence[Spec], changes: tuple[PackageChange, ...]
) -> tuple[Step, ...]:
    workspace = _Workspace(place)
    for spec in specs:
        workspace.require_package(spec)
    return workspace.steps(label, ("install",), changes)


class _Workspace:
    def __init__(self, place: Place) -> None:
        (self._target, path), self._snapshot = project_of(place), place.snapshot
        self._manifest = Manifest(path, place.snapshot)
        self._top = ("tool", "pixi") if path.name == "pyproject.toml" else ()
        listed = self._manifest.get(*self._top, "environments", self._target.prefix.name)
        settings = {"features": listed} if isinstance(listed, list) else listed
        self._names = list(settings.get("features", ()))
        self._features = [(*self._top, "feature", name) for name in self._names]
        if not settings.get("no-default-feature"):
            self._features.insert(0, self._top)

    @property
    def takes_wheels(self) -> bool:
        return bool(self._top) or any(self._tables(_WHEELS))

    def steps(
        self, label: str, action: Argv, changes: tuple[PackageChange, ...]
    ) -> tuple[Step, ...]:
        pixi, path = self._snapshot.tools.get("pixi"), self._manifest.path
        chosen = () if action == ("lock",) else (f"--environment={self._target.prefix.name}",)
        variables = {"PIXI_FROZEN": "false", "PIXI_LOCKED": "false"}
        if driver := known(self._snapshot.hardware.driver):
            variables["CONDA_OVERRIDE_CUDA"] = str(driver.cuda)
        install = Install(
            f"Lock and install {label}" if changes else "Update pixi.lock",
            (str(pixi or "pixi"), *action, f"--manifest-path={path}", *chosen),
            changes,
            variables=variables,
            effects=Effects("pixi", project_files=(path.with_name("pixi.lock"),)),
        )
        return unless_missing(pixi, (*self._manifest.edit(label), install))

    def require_package(self, spec: Spec) -> None:
        self._set(
            _CONDA, spec.name, spec.versions or "*", "build", spec.build, keeps=not spec.build
        )
        for name in CPU_CHOOSERS if spec.build.startswith("cuda") else ():
            self.remove(name, name)
        needs = [self._manifest.get(*keys, "system-requirements") for keys in self._features]
        if spec.build.startswith("cuda") and not any("cuda" in each for each in needs):
            # Without it, pixi solves for a machine that has no GPU.
            major = spec.build.removeprefix("cuda").rstrip("*") or "12"
            self._manifest.table(*self._features[-1], "system-requirements")["cuda"] = major

    def require_wheel(self, name: str, specifier: str, index: str) -> None:
        standard = [self._manifest.repin(listed, name, specifier) for listed in self._lists()]
        if index or not any(standard) or any(key_of(t, name) for t in self._tables(_WHEELS)):
            keeps = not index and name not in TORCH_FAMILY
            self._set(_WHEELS, name, specifier or "*", "index", index, keeps=keeps)

    def remove(self, name: str, in_conda: str) -> None:
        for listed in self._lists():
            self._manifest.drop(listed, name)
        for kind, each in ((_WHEELS, name), (_CONDA, in_conda)):
            for table in self._tables(kind):
                table.pop(key_of(table, canonicalize_name(each)) or each, None)

    def _set(self, kind: str, name: str, version: str, key: str, value: str, keeps: bool) -> None:
        """`keeps` leaves the entry's present `key` where there is no `value` for it."""
        found = ((table, key_of(table, canonicalize_name(name))) for table in self._tables(kind))
        listing = [(table, spelt) for table, spelt in found if spelt]
        if listing and version == "*" and not value:  # any release will do, so the user's stands
            return
        for table, spelt in listing or [(self._manifest.table(*self._features[0], kind), name)]:
            before = table.get(spelt, "")
            kept = ("channel", "extras", *(key,) * keeps)
            entry = {} if isinstance(before, str) else {k: before[k] for k in kept if k in before}
            entry |= {key: value} if value else {}
            table[spelt] = inline(version=version, **entry) if entry else version

    def _tables(self, kind: str) -> Iterator[Any]:
        platform = "linux-64" if self._snapshot.host.machine == "x86_64" else "linux-aarch64"
        for keys in self._features:
            yield self._manifest.get(*keys, kind)
            for name in (platform, "linux", "unix"):
                yield self._manifest.get(*keys, "target", name, kind)

    def _lists(self) -> list[Any]:
        """In a pyproject.toml, pixi reads each extra and group as a feature."""
        lists = self._manifest.requirement_lists() if self._top else ()
        return [listed for kind, name, listed in lists if not kind or name in self._names]


INSTALLER = Installer(
    Manager.PIXI,
    rank=4,
    owns=_owns,
    steps=_steps,
    record=partial(_steps, installs=False),
    programs="pixi",
    read=_read,
    enter=_enter,
    project_files=("pixi.toml", "pyproject.toml", "pixi.lock"),
    manifest=_manifest,
)
