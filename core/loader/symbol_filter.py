"""Which of a library's undefined symbols to look up. Looking up all of torch's takes a second."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from cudafix.core.loader.elf import Elf
from cudafix.core.loader.names import is_nvidia_library, is_torch_library, is_torch_symbol
from cudafix.core.loader.symbols import Symbol

SymbolFilter: TypeAlias = Callable[[Elf], Iterable[Symbol]]

# These give each release's new symbols a new version, so checking versions is enough.
_VERSIONED_RUNTIMES = frozenset(
    {"libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libutil.so.1"}
    | {"libstdc++.so.6", "libgcc_s.so.1", "libgomp.so.1"}
)


def no_symbols(elf: Elf) -> Iterable[Symbol]:
    return ()


def every_symbol(elf: Elf) -> Iterable[Symbol]:
    return elf.imports(except_from=_VERSIONED_RUNTIMES)


def vendor_symbols(elf: Elf) -> Iterable[Symbol]:
    """What is asked of NVIDIA's libraries and MKL, which are installed apart and speak C."""
    if not is_torch_library(elf.soname) and not any(map(is_nvidia_library, elf.needed)):
        return ()
    symbols = elf.imports(cxx=False, except_from=_VERSIONED_RUNTIMES)
    return (symbol for symbol in symbols if not symbol.name.startswith(("Py", "_Py")))


def extension_symbols(elf: Elf) -> Iterable[Symbol]:
    """Also torch's own. Other C++ names may come from a file that the package opens first."""
    if not any(map(is_torch_library, elf.needed)):
        return vendor_symbols(elf)
    return (
        symbol
        for symbol in every_symbol(elf)
        if is_torch_symbol(symbol.name) or not symbol.name.startswith(("_Z", "Py", "_Py"))
    )
