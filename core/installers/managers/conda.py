"""conda, mamba and micromamba."""

import contextlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from cudafix.core import data
from cudafix.core.installers.arguments import any_install, option, own_words, verb_of
from cudafix.core.installers.installer import Installer
from cudafix.core.installers.request import (
    TORCH_FAMILY,
    PackageRequest,
    Place,
    exact_version,
    name_of,
)
from cudafix.core.installers.shell import Found, Shell
from cudafix.core.model.command import InstallCommand
from cudafix.core.model.fact import Absent, known
from cudafix.core.model.plan import Argv, Effects, Install, Manual, PackageChange, Step
from cudafix.core.model.snapshot import Manager, Snapshot
from cudafix.core.system.folders import home_folder
from cudafix.core.system.reading import find_program, names_in, read_bytes, read_text, real
from cudafix.core.system.shell_script import COMPUTED

PROGRAMS = ("conda", "mamba", "micromamba")
CPU_CHOOSERS = ("pytorch-cpu", "cpuonly")  # empty packages that demand torch's CPU build
_CHANGING = ("create", "install", "remove", "uninstall", "update", "upgrade")
_NAMES = {"torch": "pytorch", "opencv-python": "py-opencv", "tables": "pytables"}


class Spec(NamedTuple):
    name: str
    versions: str = ""  # ==2.10.0, or <2
    build: str = ""  # cuda12*

    def __str__(self) -> str:
        if self.build:
            return f"{self.name}={self.versions.removeprefix('==')}={self.build}"
        return f"{self.name}{self.versions}"


def conda_name(snapshot: Snapshot, name: str) -> str:
    names = (_NAMES.get(name, name), name.replace("-", "_"), f"python-{name}", f"{name}-python")
    return next((each for each in names if each in snapshot.conda_packages), names[0])


def spec_of(snapshot: Snapshot, requirement: Requirement) -> Spec:
    """conda names the CUDA in the build string. Without one, its CPU build would pass."""
    name, version = name_of(requirement.name), exact_version(requirement)
    if version is None:
        return Spec(conda_name(snapshot, name), str(requirement.specifier))
    variant, build = version.local or "", ""
    if name in TORCH_FAMILY and variant == "cpu":
        build = "cpu*"
    elif name in TORCH_FAMILY and (variant or "===" in str(requirement.specifier)):
        release = data.torch_release(version) if name == "torch" else None
        variant = variant or (release.default_variant(snapshot.host.machine) if release else "")
        # The companions spell their builds in other ways, and follow torch's.
        build = f"cuda{variant[2:-1]}*" if name == "torch" else "cuda*"
    return Spec(conda_name(snapshot, name), f"=={version.public}", build)


def is_condas(snapshot: Snapshot, name: str) -> bool:
    """A wheel of torchvision does not fit conda's torch, so a missing one is conda's too."""
    package = snapshot.packages.get(name)
    if package is None and name in TORCH_FAMILY:
        package = snapshot.packages.get("torch")
    return package is not None and package.installer == "conda"


def install_specs(
    place: Place,
    label: str,
    specs: Sequence[Spec],
    changes: tuple[PackageChange, ...],
    again: bool = False,
) -> tuple[Step, ...]:
    snapshot = place.snapshot
    channels = dict.fromkeys(f"--channel={_channel(snapshot, spec.name)}" for spec in specs)
    words = ("install", *channels, *("--force-reinstall",) * again, *map(str, specs))
    variables = {}
    if driver := known(snapshot.hardware.driver):
        variables["CONDA_OVERRIDE_CUDA"] = str(driver.cuda)  # a login node has no driver to ask
    if (torch := snapshot.conda_packages.get("pytorch")) and all(
        s.name != "pytorch" for s in specs
    ):
        build = _record(snapshot, "pytorch").get("build", "*")
        held = f"pytorch={torch}={build}"
        variables |= {"CONDA_PINNED_PACKAGES": held, "MAMBA_PINNED_PACKAGES": held}
    return (_step(snapshot, f"Install {label} with conda", words, changes, variables),)


def _steps(place: Place, request: PackageRequest) -> tuple[Step, ...]:
    snapshot = place.snapshot
    specs = [spec_of(snapshot, each) for each in request.requirements]
    removed, steps = request.removals(snapshot), tuple[Step, ...]()
    if any(spec.build.startswith("cuda") for spec in specs):
        present = snapshot.conda_packages
        removed += tuple(PackageChange(n, present[n]) for n in CPU_CHOOSERS if n in present)
    if removed:
        names = [conda_name(snapshot, change.name) for change in removed]
        title = f"Remove {', '.join(names)} with conda"
        steps += (_step(snapshot, title, ("remove", "--force", *names), removed, {}),)
    if specs:
        changes = request.additions(snapshot)
        steps += install_specs(place, str(request), specs, changes, request.reinstall)
    return steps


def _step(
    snapshot: Snapshot,
    title: str,
    words: Argv,
    changes: tuple[PackageChange, ...],
    variables: Mapping[str, str],
) -> Step:
    target = known(snapshot.target) if snapshot.probed else None
    program = next((snapshot.tools[name] for name in PROGRAMS if name in snapshot.tools), None)
    where = (f"--prefix={target.prefix}",) if target else ()
    if not (program and target):
        return Manual(title, ("conda", words[0], *where, *words[1:]))
    argv = (str(program), words[0], "--yes", *where, *words[1:])
    return Install(title, argv, changes, variables=variables, effects=Effects("conda"))


def _channel(snapshot: Snapshot, name: str) -> str:
    """The one that it came from. PyTorch's own ended with 2.5, and conda-forge took over."""
    stated = re.sub(r"/(linux-\w+|noarch)/?$", "", _record(snapshot, name).get("channel", ""))
    channel = stated
    if "://" in stated:  # a URL on conda's default server is only a name, which a mirror can serve
        from rattler import Channel

        channel = stated.removeprefix(Channel("name").base_url.removesuffix("name/"))
    return "conda-forge" if channel in ("", "pytorch", "<unknown>") else channel


def _record(snapshot: Snapshot, name: str) -> dict[str, str]:
    start = f"{name}-{snapshot.conda_packages.get(name)}-"
    for path in snapshot.prefix.glob(f"conda-meta/{start}*.json") if snapshot.prefix else ():
        with contextlib.suppress(ValueError):
            return {k: v for k, v in json.loads(read_bytes(path)).items() if isinstance(v, str)}
    return {}


def _read(arguments: Argv) -> InstallCommand | None:
    verb, rest = verb_of(arguments)
    if verb == "env":
        verb, rest = verb_of(rest)
    return any_install("conda", rest) if verb in _CHANGING else None


def _enter(shell: Shell, arguments: Argv) -> Found:
    options = own_words(arguments)
    if folder := option(options, "-p", "--prefix"):
        return activate(shell, str(shell.path(folder)))
    if name := option(options, "-n", "--name"):
        return activate(shell, name)
    active = shell.environ.get("CONDA_PREFIX")
    return (
        activate(shell, active) if active and verb_of(arguments)[0] in ("run", *_CHANGING) else None
    )


def activate(shell: Shell, name_or_folder: str) -> Path | Absent:
    because = "the command names it to conda"
    if "/" in name_or_folder or COMPUTED in name_or_folder:
        return shell.activate(shell.path(name_or_folder), because)
    prefixes = conda_environments(shell.environ)
    if name_or_folder == "base":
        named = [root for root in _roots(shell.environ) if root in prefixes]
    else:
        named = [prefix for prefix in prefixes if prefix.name == name_or_folder]
    missing = Absent(f"no conda environment named {name_or_folder} was found")
    return shell.activate(named[0], because) if named else missing


def conda_environments(environ: Mapping[str, str]) -> list[Path]:
    """Every environment that can be found without asking conda."""
    roots, home = _roots(environ), home_folder(environ)
    chosen = ":".join(environ.get(name, "") for name in ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"))
    folders = [Path(entry) for entry in chosen.split(":") if entry]
    folders += [root / "envs" for root in (*roots, home / ".conda")]
    registered = read_text(home / ".conda/environments.txt").splitlines()
    prefixes = [
        *roots,
        *(folder / name for folder in folders for name in names_in(folder)),
        *map(Path, filter(None, registered)),
    ]
    return [prefix for prefix in dict.fromkeys(prefixes) if os.path.isdir(prefix / "conda-meta")]


def _roots(environ: Mapping[str, str]) -> list[Path]:
    names, home = (environ.get("CONDA_EXE", ""), "conda", "mamba"), home_folder(environ)
    programs = filter(None, (find_program(name, environ) for name in names))
    roots = [real(program).parent.parent for program in programs]
    if mamba_root := environ.get("MAMBA_ROOT_PREFIX"):
        roots.insert(0, Path(mamba_root))
    return [*roots, home / "micromamba", home / ".local/share/mamba"]


INSTALLER = Installer(
    Manager.CONDA,
    rank=5,
    owns=lambda place, request, name: is_condas(place.snapshot, name),
    steps=_steps,
    programs="|".join(PROGRAMS),
    read=_read,
    enter=_enter,
)
