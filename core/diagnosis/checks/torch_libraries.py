"""Whether torch's own libraries load: on import, and at its first use of the GPU."""

from collections.abc import Iterator

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.diagnosis.checks.load_failures import library_finding, shadowed, worst_first
from cudafix.core.loader import names
from cudafix.core.loader.failures import (
    Attempt,
    DamagedLibrary,
    Failure,
    MissingLibrary,
    MissingSymbol,
)
from cudafix.core.loader.search import Route
from cudafix.core.machine.libraries.shadows import cudnn_release
from cudafix.core.machine.libraries.survey import LibrarySurvey
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Finding
from cudafix.core.model.snapshot import Torch
from cudafix.core.packages.files import recorded_files

_GLOBAL_DEPS = "libtorch_global_deps.so"


def torch_faults(survey: LibrarySurvey) -> Iterator[Finding]:
    torch = known(survey.snapshot.torch)
    # Builds for other vendors' GPUs preload their libraries in ways that are not modelled.
    if torch is None or not torch.variant.startswith(("cu", "cpu")):
        return
    if _has_lost_global_deps(survey, torch):
        yield _damaged_torch(_GLOBAL_DEPS, "it is missing")
        return
    findings = [
        library_finding(failure, survey.torch, "torch") or _other_fault(failure, survey)
        for failure in worst_first(survey.torch.failures)
    ]
    first_of_each_cause = {each.cause: each for each in reversed(findings) if each}
    yield from reversed(first_of_each_cause.values())
    if not survey.torch_import.failures:
        yield from _old_cudnn(survey)


def _other_fault(failure: Failure, survey: LibrarySurvey) -> Finding | None:
    match failure:
        case MissingSymbol(symbol=symbol) if names.is_torch_symbol(symbol.name):
            return _another_torch(failure, survey.torch)
        case MissingLibrary(name=name) | DamagedLibrary(name=name) if names.is_torch_library(name):
            state = failure.reason if isinstance(failure, DamagedLibrary) else "it is missing"
            return _damaged_torch(name, state)
        case MissingLibrary(name=name) if failure in survey.torch_import.failures:
            if not names.is_driver_library(name):
                title = f"torch needs {name}, which the loader cannot find"
                return make_finding("system-package-missing", title, {"library": name})
    return None


def _has_lost_global_deps(survey: LibrarySurvey, torch: Torch) -> bool:
    """torch opens it by its path. Some builds have none, so the record of its files decides."""
    package = survey.snapshot.packages.get("torch")
    if package is None or (torch.folder / "lib" / _GLOBAL_DEPS).exists():
        return False
    return any(recorded_files(package.metadata_folder, f"torch/lib/{_GLOBAL_DEPS},"))


def _damaged_torch(library: str, state: str) -> Finding:
    return make_finding(
        "cuda-library-missing",
        f"torch's own {library} cannot be loaded: {state}",
        {"library": library, "package": "torch"},
        next_action="Reinstall torch with --force-reinstall --no-deps.",
    )


def _another_torch(failure: MissingSymbol, attempt: Attempt) -> Finding | None:
    for library in attempt.libraries:
        is_foreign = library.found.route in (Route.LIBRARY_PATH, Route.PRELOAD, Route.CACHE)
        if is_foreign and names.is_torch_library(library.elf.soname):
            return shadowed(library, "is another torch's", "torch", {"symbol": failure.symbol.name})
    return None


def _old_cudnn(survey: LibrarySurvey) -> Iterator[Finding]:
    """It loads, and then torch refuses a minor release below the one that it was built with."""
    pins = (
        names.version_numbers(specifier.version)[:2]
        for name, requirement in survey.wanted_by_torch.items()
        if name.startswith("nvidia-cudnn-cu")
        for specifier in requirement.specifier
        if specifier.operator == "=="
    )
    pinned = next(pins, ())
    for library in survey.torch.libraries:
        release = cudnn_release(library.path) if library.name.startswith("libcudnn") else ()
        if release and release < pinned:
            found, needed = (".".join(map(str, each)) for each in (release, pinned))
            defect = f"is cuDNN {found}, and was built with {needed}"
            yield shadowed(library, defect, "torch", {"found": found, "needed": needed})
            return
