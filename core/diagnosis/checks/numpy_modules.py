"""Packages whose modules were compiled against NumPy 1, in an environment with NumPy 2."""

import re
from collections.abc import Iterator

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.machine.libraries.survey import LibrarySurvey
from cudafix.core.model.finding import Finding
from cudafix.core.model.snapshot import Package
from cudafix.core.packages.files import recorded_files
from cudafix.core.system.reading import read_bytes

_NUMPY = re.compile(r"numpy(?![\w.-])", re.IGNORECASE)
_MODULE = re.compile(r"\.(?:cpython-[\w-]+|abi3)\.so$")
# import_array() compiles the first into every module, and the second only with NumPy 2's headers.
# Rust's binding, which serves both NumPys, has the same words without the %x.
_USES_C_API = b"module compiled against ABI version 0x%x"
_KNOWS_NUMPY_2 = b"numpy._core._multiarray_umath"
# One build makes all of a package's modules, so a few small ones speak for the rest.
_SAMPLES, _SMALL = 4, 4 << 20
# OpenCV, onnxruntime and faiss have only large ones, whose strings lie after their code.
_TAIL = 24 << 20


def numpy_1_modules(survey: LibrarySurvey) -> Iterator[Finding]:
    packages = survey.snapshot.packages
    numpy = packages.get("numpy")
    if numpy is None or numpy.version.major < 2 or not survey.snapshot.probed:
        return
    for package in packages.values():
        if any(map(_NUMPY.match, package.requires)) and _is_for_numpy_1(package):
            yield make_finding(
                "numpy-abi-mismatch",
                f"{package.name} {package.version} was compiled against NumPy 1, "
                f"but NumPy is {numpy.version}",
                {"package": package.name, "needed": "1"},
            )
            return  # one change of NumPy serves them all


def _is_for_numpy_1(package: Package) -> bool:
    rows = [r for r in recorded_files(package.metadata_folder, ".so,") if _MODULE.search(r.name)]
    samples = [row for row in rows if (row.size or 0) < _SMALL] or rows[:1]
    for row in samples[:_SAMPLES]:
        module = package.metadata_folder.parent / row.name
        if _USES_C_API in (tail := read_bytes(module, _TAIL, from_end=True)):
            return _KNOWS_NUMPY_2 not in tail
    return False
