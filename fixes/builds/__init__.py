"""Fixes for everything that compiles."""

from cudafix.core.session.situation import Planner
from cudafix.fixes.builds import (
    jit_cache,
    link_driver,
    mend_build,
    other_origin,
    rebuild_bitsandbytes,
    rebuild_extension,
)

PLANNERS: tuple[Planner, ...] = (
    jit_cache.PLANNER,
    link_driver.PLANNER,
    other_origin.PLANNER,
    mend_build.PLANNER,
    rebuild_extension.PLANNER,
    rebuild_bitsandbytes.PLANNER,
)
