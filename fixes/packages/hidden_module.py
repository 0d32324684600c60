"""Name the user's own file that Python imports in place of a module. It is never moved."""

from cudafix.core.model.plan import Extent, Manual, Plan
from cudafix.core.session.situation import Planned, Planner, Situation


def plan(situation: Situation) -> Planned:
    failure = situation.failure
    if not (failure and (path := failure.hiding)):
        return ()
    rename = ("mv", "--no-clobber", str(path), str(path.with_name(f"my_{path.name}")))
    return [
        Plan(
            "rename-module",
            f"Rename your own {path.name}",
            (Manual("Rename it, and change your own imports of it", rename),),
            Extent.SETTING,
            f"Python looks in {path.parent} first, so every `import {path.stem}` gets yours.",
        )
    ]


PLANNER = Planner(
    frozenset({"module-shadowed", "module-missing", "package-skew", "unrecognized"}), plan
)
