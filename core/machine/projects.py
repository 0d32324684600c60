"""Where uv, Poetry, pixi and conda keep their environments, and which project owns one."""

import os
from collections.abc import Mapping
from pathlib import Path

from cudafix.core.model.snapshot import Manager
from cudafix.core.system.reading import find_program, names_in, read_text, real


def folder_holding(name: str, start: Path) -> Path | None:
    """`start`, or the nearest folder above it, that holds a file of this name."""
    return next((path for path in (start, *start.parents) if os.path.exists(path / name)), None)


def find_owner(prefix: Path, environ: Mapping[str, str], cwd: Path) -> tuple[Manager, Path] | None:
    """The tool that would revert a bare install into `prefix`, with its project's manifest."""
    if prefix.parent.parts[-2:] == (".pixi", "envs"):
        project = prefix.parents[2]
        is_native = os.path.isfile(project / "pixi.toml")
        return Manager.PIXI, project / ("pixi.toml" if is_native else "pyproject.toml")
    for start in (prefix.parent, cwd):
        locked = folder_holding("uv.lock", start)
        if locked and real(uv_environment(locked, environ)) == real(prefix):
            return Manager.UV_PROJECT, locked / "pyproject.toml"
        locked = folder_holding("poetry.lock", start)
        if locked and real(prefix) in map(real, poetry_environments(locked, environ)):
            return Manager.POETRY, locked / "pyproject.toml"
    return None


def uv_project(start: Path) -> Path | None:
    """A member of a workspace has no lock file and shares the environment of the root."""
    project = folder_holding("pyproject.toml", start)
    if project is None or os.path.exists(project / "uv.lock"):
        return project
    workspaces = (
        folder
        for folder in project.parents
        if "[tool.uv.workspace]" in read_text(folder / "pyproject.toml")
    )
    return next(workspaces, project)


def uv_environment(project: Path, environ: Mapping[str, str]) -> Path:
    return project / (environ.get("UV_PROJECT_ENVIRONMENT") or ".venv")


def poetry_environments(project: Path, environ: Mapping[str, str]) -> list[Path]:
    """Poetry prefers .venv, and names the others after a hash of the project's path."""
    if os.path.isdir(project / ".venv"):
        return [project / ".venv"]
    cache = Path(environ.get("XDG_CACHE_HOME") or _home(environ) / ".cache", "pypoetry")
    folder = Path(
        environ.get("POETRY_VIRTUALENVS_PATH")
        or Path(environ.get("POETRY_CACHE_DIR") or cache, "virtualenvs")
    )
    names = [name for name in names_in(folder) if f"-{_poetry_hash(project)}-py" in name]
    chosen = read_text(folder / "envs.toml")  # what `poetry env use` recorded

    def is_chosen(name: str) -> bool:
        stem, _, minor = name.rpartition("-py")
        return f'[{stem}]\nminor = "{minor}"' in chosen

    return [folder / name for name in sorted(names, key=is_chosen, reverse=True)]


def _poetry_hash(project: Path) -> str:
    from base64 import urlsafe_b64encode
    from hashlib import sha256

    return urlsafe_b64encode(sha256(bytes(real(project))).digest()).decode()[:8]


def pixi_environment(start: Path, name: str) -> Path | None:
    project = folder_holding(".pixi/envs", start)
    return project / ".pixi/envs" / name if project else None


def conda_environments(environ: Mapping[str, str]) -> list[Path]:
    """Every conda, mamba or micromamba environment that can be found without asking them."""
    roots = _conda_roots(environ)
    chosen = ":".join(environ.get(name, "") for name in ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"))
    folders = [Path(entry) for entry in chosen.split(":") if entry]
    folders += [root / "envs" for root in (*roots, _home(environ) / ".conda")]
    registered = read_text(_home(environ) / ".conda/environments.txt").splitlines()
    prefixes = [
        *roots,
        *(folder / name for folder in folders for name in names_in(folder)),
        *map(Path, filter(None, registered)),
    ]
    return [prefix for prefix in dict.fromkeys(prefixes) if os.path.isdir(prefix / "conda-meta")]


def named_conda_environment(name: str, environ: Mapping[str, str]) -> Path | None:
    prefixes = conda_environments(environ)
    if name == "base":
        return next((root for root in _conda_roots(environ) if root in prefixes), None)
    return next((prefix for prefix in prefixes if prefix.name == name), None)


def _conda_roots(environ: Mapping[str, str]) -> list[Path]:
    programs = [
        find_program(name, environ) for name in (environ.get("CONDA_EXE", ""), "conda", "mamba")
    ]
    roots = [real(program).parent.parent for program in programs if program]
    if mamba_root := environ.get("MAMBA_ROOT_PREFIX"):
        roots.insert(0, Path(mamba_root))
    return [*roots, _home(environ) / "micromamba", _home(environ) / ".local/share/mamba"]


def _home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or "/nonexistent")
