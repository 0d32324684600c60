"""Errors that reach the user as one line, each with its exit status."""

from enum import IntEnum


class ExitStatus(IntEnum):
    OK = 0
    PROBLEM_REMAINS = 1
    BAD_INPUT = 2
    ROLLBACK_INCOMPLETE = 3
    INTERRUPTED = 130


class CudafixError(Exception):
    """The message stands alone: it names the cause and, where there is one, the way out."""

    status = ExitStatus.PROBLEM_REMAINS


class BadInput(CudafixError):
    status = ExitStatus.BAD_INPUT


class RollbackIncomplete(CudafixError):
    status = ExitStatus.ROLLBACK_INCOMPLETE


def describe_bug(error: Exception) -> str:
    """One line in place of a traceback, with enough to find the place."""
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "/".join(frame.filename.split("/")[-2:])
    return f"this is a bug in cudafix: {error!r} at {place}:{frame.lineno}"


class EnvironmentBusy(CudafixError):
    """Another process holds the environment."""


class UnreadableRecord(CudafixError):
    """A stored file is damaged, or of a newer format."""


class NothingToUndo(CudafixError):
    pass


class UndoRefused(CudafixError):
    """Undoing would destroy later changes, or could not be exact. Nothing was touched."""


class StepFailed(CudafixError):
    """The message is the step's one-line reason."""
