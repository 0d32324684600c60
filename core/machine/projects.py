"""Earlier names, until their callers have moved."""

from cudafix.core.installers.installer import find_owner
from cudafix.core.installers.managers.conda import conda_environments

__all__ = ["conda_environments", "find_owner"]
