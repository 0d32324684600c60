"""Put all of the environment's NVIDIA wheels on LD_LIBRARY_PATH.

TensorFlow and onnxruntime may not say which library they lack, or name only one a run.
"""

from cudafix.core.loader import names
from cudafix.core.loader.search import library_path
from cudafix.core.machine.libraries.copies import is_safe_to_add
from cudafix.core.machine.libraries.missing import missing_libraries
from cudafix.core.model.plan import Extent, Plan
from cudafix.core.model.variables import Action
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.libraries.path_steps import LIBRARY_PATH, PLAN_ID, add_to_path
from cudafix.fixes.libraries.set_by_command import also_in_command


def plan(situation: Situation) -> Planned:
    survey, details = situation.libraries, situation.finding.details
    wheels = [folder for folder in survey.own_folders if folder.is_nvidia_wheel]
    on_path = library_path(survey.snapshot.variables)
    rest = [s for s in wheels if str(s.path) not in on_path and is_safe_to_add(survey, s)]
    if len(rest) < 2 or survey.torch.missing:
        return ()
    if missing := missing_libraries(survey, situation.finding):
        missed_before = any(str(folder.path) in on_path for folder in wheels)
        if not missed_before or not any(missing.libraries[0] in folder.names for folder in rest):
            return ()
    elif names.is_torch_library(details.get("library", "")):
        return ()
    return [
        Plan(
            PLAN_ID,
            f"Set {LIBRARY_PATH} to reach all of this environment's NVIDIA wheels",
            (add_to_path((folder.path for folder in rest), Action.APPEND),),
            Extent.SETTING,
            "The libraries are installed, in folders where only torch looks by itself.",
        )
    ]


PLANNER = also_in_command(Planner(frozenset({"cuda-library-missing"}), plan, rank=-1))
