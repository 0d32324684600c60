"""nvcc refuses an architecture in the same way whether it is too old or too new."""

from cudafix.core.diagnosis.causes.building.toolkit_too_old import detect

__all__ = ["detect"]
