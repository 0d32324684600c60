"""The three CUDA versions, the build tools with the one that wins, and the environment."""

from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version
from textual.content import Content

from cudafix.core.model.fact import Absent, Fact, Unknown, known
from cudafix.core.model.snapshot import Compiler, Snapshot, Target, Toolkit
from cudafix.tui.app.drawing.phrases import short_path, why_missing
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import BAD, CODE, GOOD, INFO, MUTED, STRONG, joined, strong, text

_TOO_COMMON = frozenset({"PATH", "HOME", "SHELL", "VIRTUAL_ENV", "CONDA_PREFIX"})


def cuda_version_rows(snapshot: Snapshot) -> Iterator[Row]:
    driver, toolkit = known(snapshot.hardware.driver), known(snapshot.build_toolkit)
    torch = known(snapshot.torch)
    newest = _short(driver.cuda if driver else None)
    yield _version_row("Driver", newest, "the newest that it can run; nvidia-smi shows this")
    nvcc = _short(known(toolkit.version) if toolkit else None)
    yield _version_row("Toolkit", nvcc, "nvcc's; it matters only for building")
    others = [build for build in snapshot.frameworks if build.name != "torch"]
    if torch or not others:
        own = "built into torch, which brings its own libraries"
        yield _version_row("torch", _short(snapshot.torch_cuda), own)
    for build in others:
        major = known(build.cuda)
        yield _version_row(build.name, str(major or "none"), f"what {build.package} is built for")


def _version_row(name: str, version: str, meaning: str) -> Row:
    lead = text((f"{name:<8} ", STRONG), (f"{version:<6}", strong(INFO)))
    return Row((meaning, MUTED), lead=lead)


def build_tool_rows(snapshot: Snapshot) -> Iterator[Row]:
    chosen = known(snapshot.build_toolkit)
    others = (toolkit for toolkit in snapshot.toolkits if not chosen or toolkit.root != chosen.root)
    yield _toolkit_row(chosen, True) if chosen else _lacking("CUDA toolkit", snapshot.build_toolkit)
    yield from (_toolkit_row(toolkit, False) for toolkit in others)
    uses = {"CC": known(snapshot.host_compiler), "CXX": known(snapshot.cxx_compiler)}
    compilers = list(filter(None, (*uses.values(), *snapshot.compilers)))
    for number, compiler in enumerate(compilers):
        if not any(_is_same(compiler, earlier) for earlier in compilers[:number]):
            roles = [name for name, used in uses.items() if used and _is_same(used, compiler)]
            yield _compiler_row(compiler, roles)
    if not compilers:
        yield _lacking("compiler", snapshot.host_compiler)


def environment_rows(snapshot: Snapshot) -> Iterator[Row]:
    target, host = snapshot.target, snapshot.host
    if isinstance(target, Target):
        kind = f"{target.kind.value}, managed by {target.manager.value}"
        yield _field("Python", joined(short_path(target.prefix), (kind, MUTED)))
        if target.chosen_because:
            yield _field("Chosen", text(target.chosen_because))
    else:
        yield _field("Python", text(why_missing(target)))
    glibc, slurm = known(host.glibc), known(host.slurm)
    system = joined(
        f"{host.distribution} {host.distribution_version}".strip(),
        host.machine,
        f"glibc {glibc}" if glibc else "",
        known(host.container) or "",
        "WSL" if host.wsl else "",
        "" if not slurm else f"Slurm job {slurm.job_id}" if slurm.job_id else "Slurm login node",
    )
    yield _field("System", system)
    for name, value in snapshot.variables.items():
        if name not in _TOO_COMMON:
            yield Row(text((f"{name}=", MUTED), (value, CODE)), max_lines=3)


def _field(label: str, value: Content) -> Row:
    return Row(value, lead=(f"{label:<9}", STRONG))


def _toolkit_row(toolkit: Toolkit, wins: bool) -> Row:
    faults = ("" if known(toolkit.nvcc) else "no nvcc", toolkit.mixed)
    place = joined(short_path(toolkit.root), *((f, BAD) for f in faults))
    name = f"CUDA {_short(known(toolkit.version))}"
    return _candidate(name, place, "builds use this" if wins else "")


def _is_same(one: Compiler, other: Compiler) -> bool:
    """c++ and g++ in one folder are two names for one compiler."""
    folders = {(each.cxx or each.cc or Path()).parent for each in (one, other)}
    return (one.family, one.version) == (other.family, other.version) and len(folders) == 1


def _compiler_row(compiler: Compiler, roles: list[str]) -> Row:
    place = text(short_path(compiler.cxx or compiler.cc or ""))
    name = f"{compiler.family} {_short(known(compiler.version))}"
    return _candidate(name, place, f"used as {' and '.join(roles)}" if roles else "")


def _candidate(name: str, place: Content, wins: str) -> Row:
    glyph = ("● ", GOOD) if wins else ("○ ", MUTED)
    return Row(place, text(glyph, (f"{name:<11}", STRONG if wins else "")), (wins, GOOD))


def _lacking(what: str, fact: Fact[object]) -> Row:
    reason = f": {fact.reason}" if isinstance(fact, Absent | Unknown) and fact.reason else ""
    return Row((f"No {what}{reason}", MUTED), lead=("○ ", MUTED))


def _short(version: Version | None) -> str:
    return f"{version.major}.{version.minor}" if version else "none"
