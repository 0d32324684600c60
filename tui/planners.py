"""The fixes, loaded only once there is something to fix."""

from collections.abc import Sequence

from cudafix.core.session.situation import Planner


def load_planners() -> Sequence[Planner]:
    from cudafix.fixes.registry import PLANNERS

    return PLANNERS
