"""Every planner. Of two plans that change as much, the one listed earlier comes first."""

from cudafix.core.session.situation import Planner
from cudafix.fixes import builds, libraries, manual, packages

PLANNERS: tuple[Planner, ...] = (
    *libraries.PLANNERS,
    *packages.PLANNERS,
    *builds.PLANNERS,
    *manual.PLANNERS,
)
