"""Copies of the C++ runtime that are new enough, and how one can be made to win."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from cudafix.core.loader.elf import read_elf
from cudafix.core.loader.failures import MissingVersion
from cudafix.core.loader.names import LIBSTDCXX
from cudafix.core.loader.search import Candidate, Route
from cudafix.core.machine.libraries.survey import LibrarySurvey
from cudafix.core.model.fact import known

LIBGCC = "libgcc_s.so.1"


def current_libstdcxx(survey: LibrarySurvey) -> Candidate | None:
    """A process has one: whichever is asked for first, whatever later files' RPATHs say."""
    if lacking := next(_missing_versions(survey), None):
        return lacking.provider.found
    program = survey.python()
    return next(program.order.copies(LIBSTDCXX, program.order.program), None) if program else None


def only_preloading_wins(survey: LibrarySurvey) -> bool:
    """conda's Python has an RPATH, which comes before LD_LIBRARY_PATH."""
    current = current_libstdcxx(survey)
    return current is not None and current.route in (Route.RPATH, Route.PRELOAD)


def newer_libstdcxx(survey: LibrarySurvey, needed: str) -> dict[str, Path]:
    """The nearest copy that has every version asked for, with its libgcc_s where it needs that."""
    wanted = {each.version for each in _missing_versions(survey)} | ({needed} if needed else set())
    current = current_libstdcxx(survey)
    present = _versions(current.path) if current else frozenset()
    for copy in _copies(survey):
        if _versions(copy) > present:
            for files in ({LIBSTDCXX: copy}, {LIBGCC: copy.with_name(LIBGCC), LIBSTDCXX: copy}):
                offered = {version for file in files.values() for version in _versions(file)}
                if offered >= wanted and _load_together(survey, files.values()):
                    return files
    return {}


def _load_together(survey: LibrarySurvey, files: Iterable[Path]) -> bool:
    """A copy from a newer system may itself need a newer glibc or libgcc_s."""
    program = survey.python()
    return program is not None and not any(program.open(file).failures for file in files)


def _missing_versions(survey: LibrarySurvey) -> Iterator[MissingVersion]:
    for attempt in survey.attempts:
        for failure in attempt.failures:
            if isinstance(failure, MissingVersion) and failure.provider.elf.soname == LIBSTDCXX:
                yield failure


def _copies(survey: LibrarySurvey) -> Iterator[Path]:
    """The system's lasts longest. Then the one that the failing file was built against."""
    if program := survey.python():
        for asker in (program.order.program, *(m.needed_by for m in _missing_versions(survey))):
            yield from (copy.path for copy in program.order.copies(LIBSTDCXX, asker))
    copies = (folder.path / LIBSTDCXX for folder in survey.folders)
    yield from filter(os.path.isfile, copies)


def _versions(library: Path) -> frozenset[str]:
    """Only the numbered ones: builds differ in extras such as CXXABI_FLOAT128."""
    elf = known(read_elf(library))
    return frozenset(v for v in elf.version_definitions if "." in v) if elf else frozenset()
