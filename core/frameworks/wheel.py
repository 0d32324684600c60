"""To be deleted: import Wheel from cudafix.core.frameworks.solution."""

from cudafix.core.frameworks.solution import Wheel

__all__ = ["Wheel"]
