"""Change the one line that keeps an abandoned package from working."""

from functools import cache

from cudafix.core.data.files import Row, load
from cudafix.core.model.plan import Extent, Plan
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.core.system.edits import edit_file, exact_text


class Patch(Row, frozen=True):
    package: str
    file: str  # in site-packages
    old: str
    new: str
    why: str


@cache
def patches() -> list[Patch]:
    return load("patches", dict[str, list[Patch]], __package__)["patch"]


def plan(situation: Situation) -> Planned:
    snapshot = situation.snapshot
    failure = situation.failure
    if not (failure and failure.need):
        return ()
    failing = [(failure.modules.path_of(f), f.source) for f in failure.need.traceback.frames]
    plans = []
    for patch in patches():
        package = snapshot.packages.get(patch.package)
        if package and any(path == patch.file and patch.old in line for path, line in failing):
            path, title = package.metadata_folder.parent / patch.file, f"Patch {patch.file}"
            edit = edit_file(title, path, exact_text(path).replace(patch.old, patch.new))
            why = f"{patch.why}. No release of {patch.package} has caught up."
            caution = f"A reinstall of {patch.package} takes the patch away"
            plans.append(Plan("patch-package", title, (edit,), Extent.WHEEL, why, (caution,)))
    return plans


PLANNER = Planner(
    frozenset({"package-skew", "module-missing", "torch-too-new", "unrecognized"}), plan
)
