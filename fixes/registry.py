"""Every fix: a module in one of these folders that defines `PLANNER`."""

import importlib
import pkgutil

from cudafix.core.session.situation import Planner

# Of two plans that change as much, the one from the earlier folder comes first.
_FOLDERS = ("runtime", "packages", "libraries", "builds", "manual")


def planners_in(folder: str) -> list[Planner]:
    package = importlib.import_module(f"cudafix.fixes.{folder}")
    names = (found.name for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."))
    modules = map(importlib.import_module, names)
    planners = (module.PLANNER for module in modules if hasattr(module, "PLANNER"))
    return sorted(planners, key=lambda planner: planner.rank)


PLANNERS = tuple(planner for folder in _FOLDERS for planner in planners_in(folder))
