"""The earlier name of `core.installers.tool`, until its callers have moved."""

from cudafix.core.installers.tool import own_folder, python_of, tool_for

__all__ = ["own_folder", "python_of", "tool_for"]
