"""What to do where a bare install would be refused or reverted: lock files, conda, PEP 668."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from cudafix.core.model.fact import known
from cudafix.core.model.plan import Argv, Install, Manual, Step
from cudafix.core.model.snapshot import Manager, Snapshot, Target
from cudafix.core.session.situation import Situation
from cudafix.fixes.wanted import Wanted, version_asked

_CONDA_NAMES = {"torch": "pytorch"}

# `uv add` would write these indexes into the manifest, and then tie no package to PyTorch's.
_NO_INDEX_FROM_VARIABLES = {"UV_DEFAULT_INDEX": "", "UV_INDEX": ""}

# `uv add --index` would let that index supply every package, and PyTorch's holds stale copies
# of common ones. It keeps `explicit` on an index that the manifest already declares.
_DECLARE_INDEX = (
    "import json, sys\n"
    "name, url = map(json.dumps, sys.argv[1:])\n"
    'if f"name = {name}" not in open("pyproject.toml").read():\n'
    '    table = f"\\n[[tool.uv.index]]\\nname = {name}\\nurl = {url}\\nexplicit = true"\n'
    '    print(table, file=open("pyproject.toml", "a"))'
)


def steps_for_owner(situation: Situation, wanted: Wanted) -> tuple[Step, ...]:
    """Empty where nobody else owns these packages, and they can be installed directly."""
    snapshot = situation.snapshot
    target = known(snapshot.target)
    if target is None:
        return ()
    if target.externally_managed:
        return _in_new_venv(target, wanted)
    if target.manifest and not _already_locked(snapshot, wanted):
        if target.manager is Manager.UV_PROJECT:
            return _with_uv(snapshot, target, target.manifest.parent, wanted)
        if target.manager is Manager.POETRY:
            return tuple(_with_poetry(target.manifest.parent, wanted))
        if target.manager is Manager.PIXI:
            return tuple(_with_pixi(snapshot, target.manifest, wanted))
    if _from_conda(snapshot, wanted):
        return _with_conda(snapshot, target, wanted)
    return ()


def _already_locked(snapshot: Snapshot, wanted: Wanted) -> bool:
    """Installing the same versions again leaves nothing for a lock file to revert."""
    return all(change.before == change.after for change in wanted.changes(snapshot))


def _from_conda(snapshot: Snapshot, wanted: Wanted) -> bool:
    installed = [snapshot.packages[name] for name in wanted.names if name in snapshot.packages]
    return any(package.installer == "conda" for package in installed)


def _in_new_venv(target: Target, wanted: Wanted) -> tuple[Step, ...]:
    index = (f"--extra-index-url={wanted.index}",) if wanted.index else ()
    return (
        Manual(
            "Make a virtual environment, as the system's package manager owns this Python",
            (str(target.python), "-m", "venv", ".venv"),
        ),
        Manual(
            f"Install {wanted} in it",
            (".venv/bin/python", "-m", "pip", "install", *index, *wanted.pins),
        ),
    )


def _with_uv(snapshot: Snapshot, target: Target, project: Path, wanted: Wanted) -> tuple[Step, ...]:
    uv = snapshot.tools.get("uv")
    if uv is None:
        return tuple(
            Manual(f"Add {part} to the project", ("uv", "add", f"--project={project}", *_uv(part)))
            for part in wanted.by_index()
        )
    files = (project / "pyproject.toml", project / "uv.lock")
    step = partial(Install, cwd=project, also_changes=files)
    adds = [
        step(
            f"Require {part} in pyproject.toml",
            (str(uv), "add", "--frozen", *_uv(part)),
            variables=_NO_INDEX_FROM_VARIABLES,
        )
        for part in wanted.by_index()
    ]
    sync = step(
        f"Lock and install {wanted}",
        # Without --python, uv deletes a venv whose Python is not that of .python-version.
        (str(uv), "sync", "--inexact", f"--python={target.python}"),
        wanted.changes(snapshot),
        variables={"UV_PROJECT_ENVIRONMENT": str(target.prefix)},
    )
    if wanted.index:
        name = _index_name(wanted)
        declare = (str(target.python), "-c", _DECLARE_INDEX, name, wanted.index)
        return (step(f"Declare the index {name} in pyproject.toml", declare), *adds, sync)
    if tied := [change.name for change in wanted.changes(snapshot) if "+" in change.before]:
        # Removing a requirement is uv's one way to drop its source, and only a listed one can go.
        untie = (str(uv), "remove", "--frozen", *tied)
        return (*adds, step(f"Untie {', '.join(tied)} from PyTorch's index", untie), *adds, sync)
    return (*adds, sync)


def _uv(wanted: Wanted) -> Argv:
    index = (f"--index={_index_name(wanted)}={wanted.index}",) if wanted.index else ()
    return (*index, *wanted.pins)


def _with_poetry(project: Path, wanted: Wanted) -> Iterator[Step]:
    poetry, name = ("poetry", f"--directory={project}"), _index_name(wanted)
    if wanted.index:
        declare = (*poetry, "source", "add", "--priority=explicit", name, wanted.index)
        yield Manual(f"Declare the source {name}", declare)
    for part in wanted.by_index():
        source = (f"--source={name}",) if part.index else ()
        yield Manual(f"Add {part} to the project", (*poetry, "add", *source, *_plain_pins(part)))


def _with_pixi(snapshot: Snapshot, manifest: Path, wanted: Wanted) -> Iterator[Step]:
    add = ("pixi", "add", f"--manifest-path={manifest}")
    if _from_conda(snapshot, wanted):
        yield Manual(f"Add {wanted} to the project", (*add, *map(_conda_spec, wanted.requirements)))
        return
    table = "tool.pixi." if manifest.name == "pyproject.toml" else ""
    for part in wanted.by_index():
        if not part.index:
            yield Manual(f"Add {part} to the project", (*add, "--pypi", *_plain_pins(part)))
            continue
        lines = [f"[{table}pypi-dependencies]"] + [
            f'{each.name} = {{ version = "{each.specifier}", index = "{part.index}" }}'
            for each in part.requirements
        ]
        yield Manual(f"Put this in {manifest}, then run pixi install", text="\n".join(lines))


def _with_conda(snapshot: Snapshot, target: Target, wanted: Wanted) -> tuple[Step, ...]:
    found = [name for name in ("conda", "mamba", "micromamba") if name in snapshot.tools]
    install = (found[0] if found else "conda", "install", f"--prefix={target.prefix}")
    argv = (*install, "--channel=conda-forge", *map(_conda_spec, wanted.requirements))
    return (Manual(f"Install {wanted} with conda, which owns the present files", argv),)


def _conda_spec(requirement: Requirement) -> str:
    """conda names the CUDA major in the build string, where a wheel has a local version."""
    name = _CONDA_NAMES.get(requirement.name, requirement.name)
    if not str(requirement.specifier).startswith("==") or "*" in str(requirement.specifier):
        return f"{name}{requirement.specifier}"
    version = Version(version_asked(requirement))
    variant = version.local or ""
    if variant.startswith("cu"):
        return f"{name}={version.public}=cuda{variant[2:-1]}*"
    return f"{name}={version.public}" + ("=cpu*" if variant == "cpu" else "")


def _plain_pins(wanted: Wanted) -> tuple[str, ...]:
    return tuple(pin.replace("===", "==") for pin in wanted.pins)


def _index_name(wanted: Wanted) -> str:
    return f"pytorch-{wanted.index.rstrip('/').rpartition('/')[2]}"
