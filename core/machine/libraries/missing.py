"""From the one library that an error names to everything that the failing file lacks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cudafix.core import data
from cudafix.core.loader import names
from cudafix.core.loader.failures import Attempt, MissingLibrary
from cudafix.core.machine.libraries.survey import LibrarySurvey
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Detail
from cudafix.core.model.snapshot import Extension, Snapshot

_LIBRARY_NAME = re.compile(r"lib[\w-]+\.so(\.\d{1,4})*")


@dataclass(frozen=True)
class Want:
    libraries: tuple[str, ...]  # may be a log's text: use them only to choose
    cuda_major: int | None = None  # None where any will do
    beside_torch: bool = False  # the failing file is opened after torch, or is torch's
    by_torch: bool = False


def want_of(survey: LibrarySurvey, details: Mapping[Detail, str]) -> Want | None:
    library = _soname(details.get("library", ""))
    if _lacks(survey.torch, library):
        return Want(_lacking(survey.torch), torch_major(survey.snapshot), True, True)
    attempts = list(survey.attempts[1:])
    if Path(details.get("binary", "")).is_absolute():
        attempts.insert(0, survey.extension(Extension("", Path(details["binary"]))))
    for attempt in attempts:
        if library and _lacks(attempt, library):
            return Want(_lacking(attempt), _major(attempt), bool(known(survey.snapshot.torch)))
    if names.is_vendor_library(library):
        return Want((library,), names.only_cuda_major(library))
    return None


def torch_major(snapshot: Snapshot) -> int | None:
    torch = known(snapshot.torch)
    cuda = known(torch.cuda) if torch else None
    return cuda.major if cuda else None


def likely_majors(want: Want, snapshot: Snapshot) -> tuple[int, ...]:
    """Best first. A library of a newer CUDA than the driver's would load, and then not run."""
    if want.cuda_major:
        return (want.cuda_major,)
    serving = data.cuda_majors_of_soname(want.libraries[0])
    every = sorted({release.version.major for release in data.cuda_releases()}, reverse=True)
    driver = known(snapshot.hardware.driver)
    majors = [major for major in every if major in serving or not serving]
    runnable = [major for major in majors if not driver or major <= driver.cuda.major]
    return tuple(sorted(runnable, key=lambda major: major != torch_major(snapshot)))


def _soname(text: str) -> str:
    match = _LIBRARY_NAME.match(text.rpartition("/")[2])
    name = match[0] if match else ""
    # cuDNN tries its parts under their full version first, and wheels have only the major.
    return re.sub(r"(\.so\.\d+).*", r"\1", name) if name.startswith("libcudnn") else name


def _lacking(attempt: Attempt) -> tuple[str, ...]:
    return tuple(filter(names.is_vendor_library, attempt.missing))


def _lacks(attempt: Attempt, library: str) -> bool:
    """torch names a library that it cannot preload by a pattern, so a name may be cut short."""
    return any(name.startswith(library) for name in _lacking(attempt))


def _major(attempt: Attempt) -> int | None:
    askers = (each.needed_by for each in attempt.failures if isinstance(each, MissingLibrary))
    needed = (name for asker in askers for name in asker.elf.needed)
    return next(filter(None, map(names.only_cuda_major, needed)), None)
