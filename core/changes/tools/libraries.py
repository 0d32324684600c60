"""Copies of shared libraries that have been made fit to load here."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from cudafix.core.loader import names
from cudafix.core.loader.elf import Elf, read_elf
from cudafix.core.loader.program import Program, start_program
from cudafix.core.loader.symbol_filter import no_symbols
from cudafix.core.model.errors import StepFailed
from cudafix.core.model.fact import known

_SYSTEM_PROGRAM = Path("/bin/sh")


def collect_libraries(prefix: Path, folder: Path, files: Sequence[str]) -> None:
    """Copy FILEs of a conda PREFIX to FOLDER, with the libraries that this system lacks for them.

    Those libraries get private names, as auditwheel gives them, so that FOLDER can be on the
    loader's path without hiding the system's libssl or torch's libgomp.
    """
    system = known(start_program(_SYSTEM_PROGRAM, {}))
    taken = {file: _elf(prefix / file) for file in files}
    private: dict[str, str] = {}
    offered = {path.name: path for path in sorted(prefix.glob("lib/**/lib*.so*"))}
    queue = list(taken.values())
    for elf in queue:
        for name in (*elf.needed, *elf.quoted_libraries):  # SDL2 opens SDL3 as it starts
            if name not in offered or name in private or f"lib/{name}" in taken:
                continue
            own = _elf(offered[name])
            if not _system_serves(system, name, own, elf):
                private[name] = f"cfx{name[3:]}"  # as long as the old one, to fit in its place
                taken[f"lib/{private[name]}"] = own
                queue.append(own)
    for file, elf in taken.items():
        _write(folder / file, elf, elf.with_libraries_renamed(private))
    for library in (folder / file for file in files if ".so." in file):
        # ctypes.util.find_library asks the linker, which knows only this name.
        library.with_name(f"lib{names.stem(library.name)}.so").symlink_to(library.name)


def clear_execstack(source: Path, folder: Path, files: Sequence[str]) -> None:
    """Copy FILEs of SOURCE to FOLDER, without their request for an executable stack."""
    for file in files:
        elf = _elf(source / file)
        _write(folder / file, elf, elf.without_executable_stack())


def _system_serves(system: Program | None, name: str, own: Elf, asker: Elf) -> bool:
    """Whether the system has a copy with every symbol that `asker` takes from `own`."""
    attempt = system.fork().open(name, symbols=no_symbols) if system else None
    if attempt is None or attempt.failures:
        return False
    used = filter(own.defines, asker.undefined_symbols)
    return all(map(attempt.libraries[0].elf.defines, used))


def _elf(path: Path) -> Elf:
    elf = read_elf(path)
    if not isinstance(elf, Elf):
        raise StepFailed(f"{path} cannot be used: {elf.reason}")
    return elf


def _write(path: Path, original: Elf, content: bytearray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    shutil.copymode(original.path, path)
