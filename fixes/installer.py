"""Steps that change packages with the user's own tool: download first, install last."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from cudafix.core.model.plan import Argv, ClearCache, Install, PackageChange, Prepare, Step
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.session.situation import Situation
from cudafix.fixes.install_tool import InstallTool, own_folder, python_of, tool_for
from cudafix.fixes.package_owners import steps_for_owner
from cudafix.fixes.wanted import Wanted

# Runs the command in its arguments on the files that pip's report lists.
_FETCH_REPORTED = (
    "import json, subprocess, sys\n"
    'urls = [each["download_info"]["url"] for each in json.load(open(sys.argv[1]))["install"]]\n'
    "sys.exit(subprocess.call(sys.argv[2:] + urls) if urls else 0)"
)


def install_steps(
    situation: Situation,
    requirements: Sequence[str],
    *,
    what: str = "",
    index: str = "",
    dependencies: bool = False,
    reinstall: bool = False,
    replacing: Sequence[str] = (),
) -> tuple[Step, ...]:
    """Install wheels. `what` names them in titles, and `index` is searched besides the user's own.

    Packages in `replacing` are removed between the download and the install.
    """
    wanted = Wanted(tuple(map(Requirement, requirements)), what, index)
    removal = [_remove(situation, replacing)] if replacing else []
    if by_owner := steps_for_owner(situation, wanted):
        *edits, last = by_owner
        return (*edits, *removal, last) if isinstance(last, Install) else by_owner
    tool = tool_for(situation)
    folder = own_folder(situation, "downloads", *wanted.pins)
    source = _index_options(tool, wanted) if tool.is_uv else _only_from(folder)
    fetched = _Fetched(situation, wanted, folder, source)
    # A new torch brings new CUDA libraries, so there is little to save by asking what is missing.
    whole_tree = dependencies and "torch" in wanted.names
    first = (*tool.setup, _download(tool, wanted, folder, whole_tree), *removal)
    alone = fetched.install("--no-deps", *(("--force-reinstall",) if reinstall else ()))
    if whole_tree:
        tidy = ClearCache("Delete the downloaded files, which take gigabytes", (folder,))
        return (*first, *((alone,) if reinstall else ()), fetched.install(), tidy)
    return (*first, *(fetched.with_dependencies(alone) if dependencies else (alone,)))


def wheel_steps(
    situation: Situation, name: str, folder: Path, *, version: str = "", dependencies: bool = False
) -> tuple[Step, ...]:
    """Install the wheel of `name` that an earlier step leaves in `folder`."""
    wanted = Wanted((Requirement(f"{name}=={version}" if version else name),))
    built = _Fetched(situation, wanted, folder, _only_from(folder))
    alone = built.install("--no-deps", "--force-reinstall")
    steps = built.with_dependencies(alone) if dependencies else (alone,)
    return (*tool_for(situation).setup, *steps)


def remove_steps(situation: Situation, names: Sequence[str]) -> tuple[Step, ...]:
    return (*tool_for(situation).setup, _remove(situation, names))


def folder_steps(
    situation: Situation,
    requirements: Sequence[str],
    folder: Path,
    title: str,
    *,
    dependencies: bool = True,
) -> tuple[Step, ...]:
    """Unpack wheels in a folder of cudafix's own. The target is not changed."""
    tool = tool_for(situation)
    options = ("--only-binary=:all:", *(() if dependencies else ("--no-deps",)))
    argv = tool.command("install", "--target", folder, *options, *requirements)
    return (*tool.setup, Prepare(title, argv, folder, fresh=True))


@dataclass(frozen=True)
class _Fetched:
    """Packages that an earlier step has put in `folder`."""

    situation: Situation
    wanted: Wanted
    folder: Path
    source: Argv  # the options under which the tool finds them

    def install(self, *options: str) -> Install:
        wanted = self.wanted
        argv = tool_for(self.situation).command("install", *self.source, *options, *wanted.pins)
        changes = wanted.changes(self.situation.snapshot)
        return Install(f"Install {wanted}", argv, changes, self.folder)

    def with_dependencies(self, install: Install) -> tuple[Step, ...]:
        """Resolving comes first, so that a conflict with torch stops it before any change."""
        tool, snapshot = tool_for(self.situation), self.situation.snapshot
        asked = (*self.wanted.pins, *_torch_as_it_is(snapshot))
        source = [option for option in self.source if option != "--no-index"]
        binary = [f"--only-binary={name}" for name in self.wanted.names]
        resolve = tool.command("install", *source, *binary, *asked)
        title = f"Install the dependencies of {self.wanted}"
        if not tool.reports:
            return (Install(title, resolve), install)
        folder = own_folder(self.situation, "downloads", *asked, "dependencies")
        report = str(folder / "report.json")
        find = (*resolve, "--dry-run", "--report", report)
        wheel = tool.command("wheel", "--no-deps", "--wheel-dir", folder)
        fetch = (python_of(snapshot), "-c", _FETCH_REPORTED, report, *wheel)
        add = tool.command("install", *_only_from(folder), *asked)
        return (
            Prepare("Find the missing dependencies", find, folder, fresh=True),
            Prepare("Download the missing dependencies", fetch, folder),
            install,
            Install(title, add, wheel_folder=folder),
        )


def _download(tool: InstallTool, wanted: Wanted, folder: Path, whole_tree: bool) -> Prepare:
    # uv has no download command: unpacking into a spare folder fills its cache.
    action = ("install", "--target") if tool.is_uv else ("download", "--dest")
    options = ["--only-binary=:all:", *_index_options(tool, wanted)]
    if not whole_tree:
        options.append("--no-deps")
    title = f"Download {wanted}" + (" with dependencies" if whole_tree else "")
    return Prepare(title, tool.command(*action, folder, *options, *wanted.pins), folder, fresh=True)


def _remove(situation: Situation, names: Sequence[str]) -> Install:
    tool = tool_for(situation)
    confirm = () if tool.is_uv else ("--yes",)
    changes = tuple(PackageChange(name, _installed(situation.snapshot, name)) for name in names)
    argv = tool.command("uninstall", *confirm, *(Requirement(name).name for name in names))
    return Install(f"Remove {', '.join(names)}", argv, changes)


def _torch_as_it_is(snapshot: Snapshot) -> Argv:
    """Asking for the installed torch makes the resolver fail where it would have replaced it."""
    version = _installed(snapshot, "torch")
    return (f"torch=={version}",) if version else ()


def _installed(snapshot: Snapshot, name: str) -> str:
    package = snapshot.packages.get(name)
    return str(package.version) if package else ""


def _index_options(tool: InstallTool, wanted: Wanted) -> Argv:
    # uv would stop at PyTorch's stale copy of a package; pip would be slow to give up on it.
    move_on = "--index-strategy=unsafe-first-match" if tool.is_uv else "--retries=1"
    return (f"--extra-index-url={wanted.index}", move_on) if wanted.index else ()


def _only_from(folder: Path) -> Argv:
    return ("--no-index", "--find-links", str(folder))
