"""Names the cause of a failure that the loader's model predicts, as a log of it would be named."""

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.loader import names
from cudafix.core.loader.failures import (
    Attempt,
    DamagedLibrary,
    Failure,
    MissingLibrary,
    MissingSymbol,
    MissingVersion,
)
from cudafix.core.loader.search import Loaded, Route
from cudafix.core.model.finding import Detail, Finding

_CAUSE_OF_SERIES = {
    "GLIBC": "glibc-too-old",
    "GLIBCXX": "libstdcxx-too-old",
    "CXXABI": "libstdcxx-too-old",
    "GCC": "libstdcxx-too-old",
}


def library_finding(failure: Failure, attempt: Attempt, user: str) -> Finding | None:
    """None unless a CUDA library, MKL or a system runtime is at fault. `user` is who suffers."""
    details: dict[Detail, str] = {"binary": str(failure.needed_by.path)}
    match failure:
        case MissingLibrary(name=name):
            title = f"{user} needs {name}, which the loader cannot find"
            return _unusable(name, title, details)
        case DamagedLibrary(name=name, found=found, reason=reason):
            return _unusable(name, f"{user} cannot load {found.path}: {reason}", details)
        case MissingVersion(version=version, provider=provider):
            return _old_version(version, provider, user, details)
        case MissingSymbol(symbol=symbol):
            details["symbol"] = symbol.name
            if symbol.name.startswith("iJIT_"):
                title = f"{user} needs {symbol.name}, which MKL 2024.1 and later lack"
                return make_finding("mkl-mismatch", title, details)
            culprit = _expected_provider(failure, attempt)
            return shadowed(culprit, f"lacks {symbol.name}", user, details) if culprit else None


def shadowed(winner: Loaded, defect: str, user: str, details: dict[Detail, str]) -> Finding:
    name, route = winner.elf.soname or winner.name, winner.found.route
    details = {**details, "library": name}
    next_action = ""
    if route in (Route.LIBRARY_PATH, Route.PRELOAD):
        details |= {"variable": route.value, "path": winner.found.entry}
        next_action = f"Take {winner.found.entry} off {route.value}."
    return make_finding(
        "cuda-library-shadowed",
        f"{user} gets a {name} that {defect}",
        details,
        explanation=f"The copy that wins the loader's search is {winner.path} ({route.value}). "
        f"It is not the release that {user} was built with.",
        next_action=next_action,
    )


def _unusable(name: str, title: str, details: dict[Detail, str]) -> Finding | None:
    if names.is_nvidia_library(name):
        return make_finding("cuda-library-missing", title, {**details, "library": name})
    if names.is_mkl_library(name):
        return make_finding("mkl-mismatch", title, {**details, "library": name})
    return None


def _old_version(
    version: str, provider: Loaded, user: str, details: dict[Detail, str]
) -> Finding | None:
    if names.is_nvidia_library(provider.name):
        return shadowed(provider, f"lacks the version {version}", user, details)
    series = version.partition("_")[0]
    cause = _CAUSE_OF_SERIES.get(series)
    if cause is None:
        return None
    offered = (each for each in provider.elf.version_definitions if each.startswith(f"{series}_"))
    newest = max(offered, key=names.version_numbers, default="none")
    details |= {"library": provider.elf.soname, "needed": version, "found": newest}
    title = f"{user} needs {version}, but {provider.path} stops at {newest}"
    return make_finding(cause, title, details)


def _expected_provider(failure: MissingSymbol, attempt: Attempt) -> Loaded | None:
    """A symbol's version names its library. Failing that its name does: ncclCommResume."""
    symbol = failure.symbol
    needed = {
        library.elf.soname: library
        for library in attempt.libraries
        if library.elf.soname in failure.needed_by.elf.needed
        and names.is_nvidia_library(library.elf.soname)
    }
    if symbol.library:
        return needed.get(symbol.library)
    spelled = symbol.name.lower().lstrip("_")
    named = [name for name in needed if spelled.startswith(names.stem(name).lower())]
    if names.is_nvidia_library(failure.needed_by.elf.soname):
        named = named or list(needed)
    return needed[max(named, key=len)] if named else None


def worst_first(failures: tuple[Failure, ...]) -> list[Failure]:
    """Of several versions that are lacking, the newest is the one to satisfy."""

    def age(failure: Failure) -> tuple[int, ...]:
        return names.version_numbers(failure.version) if isinstance(failure, MissingVersion) else ()

    return sorted(failures, key=age, reverse=True)
