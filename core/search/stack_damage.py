"""What an install does to a GPU stack, judged from the packages before and after it."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from cudafix.core import data
from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.frameworks.platform import as_torch, platform_of, torch_violations
from cudafix.core.frameworks.registry import framework_of, stack_names
from cudafix.core.frameworks.solver import violations
from cudafix.core.installers.arguments import options
from cudafix.core.installers.requirement_files import CONSTRAINS, Line, read_lines
from cudafix.core.model.command import InstallCommand
from cudafix.core.model.finding import Finding
from cudafix.core.model.snapshot import Package, Snapshot, Torch
from cudafix.core.packages.files import recorded_files
from cudafix.core.packages.requirements import Changes, newly_unmet

CAUSE = "install-breaks-stack"

_LIBRARY = re.compile(r"\.so(\.\d+)*$")


def lines_of(install: InstallCommand, cwd: Path) -> list[Line]:
    """What it asks for, on its command line and in its files."""
    folder = cwd / install.folder
    given = [Line(Path(), 0, each.text, "-e" * each.editable) for each in install.wanted]
    limits = [value for name, value in options(install.arguments) if name in CONSTRAINS]
    files = [*((name, False) for name in install.requirement_files), *((n, True) for n in limits)]
    return given + [line for name, limit in files for line in read_lines(folder / name, limit)]


def requirements_in(lines: Iterable[Line]) -> list[Requirement]:
    return [found for line in lines if not line.is_constraint and (found := line.requirement)]


def damage_done(
    before: Snapshot, after: Snapshot, named: Collection[str], faults: Sequence[Finding]
) -> Finding | None:
    """For an install that has run. `faults` are those that `check` did not find before it."""
    changes: dict[str, Package | None] = {
        name: after.packages.get(name)
        for name in (*before.packages, *after.packages)
        if _version(before, name) != _version(after, name)
    }
    if not (stack_names(before) and changes):
        return None
    moves = {name: package.version for name, package in changes.items() if package}
    # A new package that is faulty by itself has done nothing to the stack.
    is_touched = not (stack_names(before) | stack_names(after)).isdisjoint(changes)
    harm = [*left_behind(before, changes), *(fault.title for fault in faults if is_touched)]
    went_back = any(moves[name] < before.packages[name].version for name in _moved(before, moves))
    if not (harm or (went_back and not asks_for_framework(named))):
        return None
    done = [f"replaced {each}" for each in replaced(before, moves)]
    sentences = [f"It replaced {', '.join(replaced(before, moves))}"] * bool(done) + harm
    advice = "`cudafix undo` takes the install back."
    title = f"The install passed, but {done[0] if done else harm[0]}"
    return make_finding(CAUSE, title, explanation=". ".join(sentences) + ".", next_action=advice)


def asks_for_framework(named: Iterable[str]) -> bool:
    """Whoever installs torchvision or vLLM by name expects torch to follow."""
    return any(map(framework_of, named))


def replaced(before: Snapshot, moves: Mapping[str, Version]) -> list[str]:
    packages = before.packages
    return [f"{n} {packages[n].version} with {moves[n]}" for n in _moved(before, moves)]


def left_behind(before: Snapshot, changes: Changes) -> list[str]:
    stack = stack_names(before)
    unmet = (each for each in newly_unmet(before, changes) if {each.asker, each.name} & stack)
    return [
        f"{each.asker} {each.asker_version} is left behind: it requires {each.name}{each.specifier}"
        for each in unmet
    ]


def built_for_old_torch(before: Snapshot, moves: Mapping[str, Version]) -> list[str]:
    """Compiled extensions seldom declare the one torch that they load on."""
    old, new = _version(before, "torch"), moves.get("torch")
    if not (old and new) or old.release[:2] == new.release[:2]:
        return []
    declared = {each.asker for each in newly_unmet(before, moves)}
    names = {e.package for e in before.extensions if e.links_torch} - {"", *moves, *declared}
    return [f"{name} was compiled for torch {old.public}" for name in sorted(names)]


def cannot_run(before: Snapshot, moves: Mapping[str, Version]) -> list[str]:
    """What the driver or the GPU has against the new torch, and not against the present one."""
    platform, new = platform_of(before), moves.get("torch")
    release = data.torch_release(new) if new else None
    if not (new and release):
        return []
    variant = new.local or release.default_variant(platform.machine)
    build = data.torch_build(new, variant, platform.machine)
    torch = as_torch(build) if build else Torch(release.version, variant)
    present = {each.cause for each in violations(before)}
    return [each.title for each in torch_violations(torch, platform) if each.cause not in present]


def second_cuda(before: Snapshot, moves: Mapping[str, Version]) -> list[str]:
    present = {build.cuda for build in before.frameworks if isinstance(build.cuda, int)}
    added = (re.fullmatch(r"nvidia-.*-cu(\d+)", name) for name in moves.keys() - before.packages)
    others = sorted({int(found[1]) for found in added if found} - present)
    if not (present and others):
        return []
    return [f"CUDA {others[0]} libraries would lie beside those of CUDA {max(present)}"]


def libraries_by_owner(packages: Iterable[Package]) -> dict[str, str]:
    return {
        row.name: package.name
        for package in packages
        for row in recorded_files(package.metadata_folder, ".so")
        if _LIBRARY.search(row.name)
    }


def _moved(before: Snapshot, moves: Mapping[str, Version]) -> list[str]:
    """The frameworks' own packages, torch first. NVIDIA's wheels only follow them."""
    names = (name for name in stack_names(before) if name in moves and framework_of(name))
    return sorted(names, key=lambda name: (name != "torch", name))


def _version(snapshot: Snapshot, name: str) -> Version | None:
    package = snapshot.packages.get(name)
    return package.version if package else None
