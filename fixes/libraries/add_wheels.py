"""Put all of the environment's NVIDIA wheels on LD_LIBRARY_PATH.

TensorFlow and onnxruntime may not say which library they lack, or name only one a run.
"""

from cudafix.core.loader import names
from cudafix.core.loader.search import library_path
from cudafix.core.machine.libraries.copies import is_safe_to_add
from cudafix.core.machine.libraries.missing import want_of
from cudafix.core.model.plan import Extent, Plan
from cudafix.core.model.variables import Action
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.libraries.path_steps import LIBRARY_PATH, PLAN_ID, add_to_path
from cudafix.fixes.libraries.set_by_command import also_in_command


def plan(situation: Situation) -> Planned:
    survey, details = situation.libraries, situation.finding.details
    wheels = [shelf for shelf in survey.own_shelves if shelf.is_nvidia_wheel]
    on_path = library_path(survey.snapshot.variables)
    rest = [s for s in wheels if str(s.folder) not in on_path and is_safe_to_add(survey, s)]
    if len(rest) < 2 or survey.torch.missing:
        return ()
    if want := want_of(survey, details):
        missed_before = any(str(shelf.folder) in on_path for shelf in wheels)
        if not missed_before or not any(want.libraries[0] in shelf.names for shelf in rest):
            return ()
    elif names.is_torch_library(details.get("library", "")):
        return ()
    return [
        Plan(
            PLAN_ID,
            f"Set {LIBRARY_PATH} to reach all of this environment's NVIDIA wheels",
            (add_to_path((shelf.folder for shelf in rest), Action.APPEND),),
            Extent.SETTING,
            "The libraries are installed, in folders where only torch looks by itself.",
        )
    ]


PLANNER = also_in_command(Planner(frozenset({"cuda-library-missing"}), plan, rank=-1))
