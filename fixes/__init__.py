"""Planners: a situation in, plans out. Nothing here changes the machine."""

from collections.abc import Sequence

from cudafix.core.session.situation import Planner


def load_planners() -> Sequence[Planner]:
    """Every fix. They are imported only once there is something to fix."""
    from cudafix.fixes.registry import PLANNERS

    return PLANNERS
