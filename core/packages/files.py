"""Which files a distribution installed, and which distribution owns a file or a module."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cudafix.core.model.snapshot import Package
from cudafix.core.system.reading import read_bytes, read_text, real

_MODULE_ENDINGS = (".py", ".so", ".pyc")
_SAMPLE_BYTES = 1024  # about a dozen rows
_FIRST_PART = re.compile(rb"\n([^\n/,]+)[/,]")


class RecordedFile(NamedTuple):
    name: str  # counted from site-packages; that of a script begins with ../
    size: int | None  # as it was installed; bytecode and RECORD itself have none
    digest: str = ""  # sha256=..., in URL-safe base64


def recorded_files(metadata_folder: Path, containing: str = "") -> Iterator[RecordedFile]:
    """The rows of RECORD. Nothing for an egg, or where a system package manager removed it.

    torch's has 12,000 rows, so `containing` picks the wanted lines before any is parsed.
    """
    record = os.fsdecode(read_bytes(f"{metadata_folder}/RECORD"))
    return _parsed(_lines_with(record, containing) if containing else io.StringIO(record))


def sampled_files(metadata_folder: Path, count: int) -> Iterator[RecordedFile]:
    """Up to `count` Python files from all over the record, and the first compiled ones."""
    record = os.fsdecode(read_bytes(f"{metadata_folder}/RECORD"))
    starts = range(0, len(record), max(len(record) // count + 1, _SAMPLE_BYTES))
    spread = dict.fromkeys(next(_lines_with(record, ".py,", start), "") for start in starts)
    return _parsed((*spread, *islice(_lines_with(record, ".so,"), count // 2)))


def top_level_entries(metadata_folder: Path) -> Iterator[str]:
    """Its files and folders in site-packages. Records are sorted, so most rows are skipped."""
    record, start = b"\n" + read_bytes(f"{metadata_folder}/RECORD"), 0
    while row := _FIRST_PART.search(record, start):
        yield os.fsdecode(row[1])
        start = record.rfind(row[0]) + 1


def _parsed(lines: Iterable[str]) -> Iterator[RecordedFile]:
    try:
        for name, digest, size, *_ in (row + ["", ""] for row in csv.reader(lines) if row):
            yield RecordedFile(name, int(size) if size.isdecimal() else None, digest)
    except (csv.Error, ValueError):
        return  # a damaged record is read as far as it goes


def installed_paths(package: Package, containing: str = "") -> dict[Path, int | None]:
    """Each file of the package by its full path, with the size that it was installed with."""
    site = package.metadata_folder.parent
    rows = recorded_files(package.metadata_folder, containing)
    return {Path(os.path.normpath(site / row.name)): row.size for row in rows}


def owners_of_file(packages: Iterable[Package], path: Path) -> list[Package]:
    """More than one where distributions overlap, as onnxruntime and onnxruntime-gpu do."""
    return [package for package in packages if _owns(package, path)]


def owners_of_module(packages: Iterable[Package], module: str) -> list[Package]:
    """The owners of a dotted name, or else of its nearest parent that has any.

    So google.protobuf.gone is protobuf's, and not that of every package with a google/ folder.
    """
    found: list[Package] = []
    candidates, parts = list(packages), module.split(".")
    for depth in range(1, len(parts) + 1):
        candidates = [each for each in candidates if _has_module(each, parts[:depth])]
        found = candidates or found
    return found


def top_level_modules(package: Package) -> set[str]:
    """The names that can be imported thanks to this package."""
    names = set()
    for row in () if package.editable else recorded_files(package.metadata_folder):
        if row.name.endswith(_MODULE_ENDINGS):
            first, slash, _ = row.name.partition("/")
            names.add(first if slash else first.partition(".")[0])
    importable = {name for name in names if name.isidentifier() and name != "__pycache__"}
    return importable or _stated_modules(package)


def _stated_modules(package: Package) -> set[str]:
    """For a package whose record lists no module: an egg, an editable or a system package."""
    stated = read_text(package.metadata_folder / "top_level.txt").split()
    has_record = not package.editable and os.path.isfile(package.metadata_folder / "RECORD")
    guessed = [] if has_record else [package.name.replace("-", "_")]
    return set(filter(str.isidentifier, stated or guessed))


def _owns(package: Package, path: Path) -> bool:
    site = package.metadata_folder.parent
    if package.editable:
        source = Path(package.source)
        return any(_is_module_in(each, path, package) for each in (source, source / "src"))
    # A traceback may reach the same folder through lib64 or another link.
    for folder, file in ((site, path), (real(site), real(path.parent) / path.name)):
        name = os.path.relpath(file, folder)
        if any(row.name == name for row in recorded_files(package.metadata_folder, name)):
            return True
    has_record = os.path.isfile(package.metadata_folder / "RECORD")
    return not has_record and _is_module_in(site, path, package)


def _is_module_in(folder: Path, path: Path, package: Package) -> bool:
    parts = path.relative_to(folder).parts if path.is_relative_to(folder) else ()
    return bool(parts) and parts[0].partition(".")[0] in _stated_modules(package)


def _has_module(package: Package, parts: list[str]) -> bool:
    if package.editable or not os.path.isfile(package.metadata_folder / "RECORD"):
        return parts[0] in _stated_modules(package)
    stem = "/".join(parts)
    return any(
        row.name.startswith((f"{stem}/", f"{stem}.")) and row.name.endswith(_MODULE_ENDINGS)
        for row in recorded_files(package.metadata_folder, stem)
    )


def _lines_with(text: str, part: str, end: int = 0) -> Iterator[str]:
    while (found := text.find(part, end)) >= 0:
        start = text.rfind("\n", 0, found) + 1
        end = text.find("\n", found) + 1 or len(text)
        yield text[start:end]
