"""NumPy 2 cannot serve modules that were compiled against NumPy 1."""

from packaging.version import Version

from cudafix.core import data
from cudafix.core.frameworks.platform import Platform, is_published
from cudafix.core.frameworks.solution import Violation, Wheel
from cudafix.core.model.snapshot import Snapshot, Torch

LAST_NUMPY_1 = Wheel("numpy", Version("1.26.4"))
_ITS_PYTHONS = ("3.9", "3.10", "3.11", "3.12")


def has_last_numpy_1(platform: Platform) -> bool:
    return not platform.python or platform.python in _ITS_PYTHONS


def needs_numpy_1(torch: Torch) -> bool:
    """Also true for releases from before the tables begin."""
    first = next(each.version for each in data.torch_releases() if each.numpy2)
    return is_published(torch) and torch.version < first


def numpy_violation(snapshot: Snapshot, torch: Torch) -> Violation | None:
    numpy = snapshot.packages.get("numpy")
    if numpy is None or numpy.version.major < 2 or not needs_numpy_1(torch):
        return None
    title = f"torch {torch.version} was compiled against NumPy 1, but NumPy is {numpy.version}"
    return Violation("numpy-abi-mismatch", title, "numpy", {"package": "torch", "needed": "1"})
