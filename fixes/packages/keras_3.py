"""Get Transformers past Keras 3, which its TensorFlow models cannot use."""

import re

from cudafix.core.installers.request import PackageRequest
from cudafix.core.installers.steps import install_steps
from cudafix.core.model.plan import EditVariables, Extent, Plan
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.core.session.situation import Planned, Planner, Situation

_MESSAGE = "Keras 3, but this is not yet supported in Transformers"
_BUILDS = ("tensorflow", "tensorflow-cpu", "tensorflow-aarch64")


def plan(situation: Situation) -> Planned:
    packages, failure = situation.snapshot.packages, situation.failure
    tensorflow = next((packages[name] for name in _BUILDS if name in packages), None)
    errors = failure.need.traceback.errors if failure and failure.need else ()
    if not (tensorflow and "torch" in packages and any(_MESSAGE in e.message for e in errors)):
        return ()  # with no torch, the search finds tf-keras
    callers = [frame.source for frame in errors[-1].frames]
    if not re.search(r"\bTF[A-Z]|\b(tensorflow|keras)\b", " ".join([*callers, *situation.command])):
        title = "Keep Transformers from importing TensorFlow"
        why = "The program uses torch. Transformers imports TensorFlow only because it is there."
        return [Plan("choose-backend", title, (_use_tensorflow(False),), Extent.SETTING, why)]
    series = f"{tensorflow.version.major}.{tensorflow.version.minor}"
    request = PackageRequest(
        (f"tf-keras=={series}.*",), leaves_unmet="Transformers can then no longer use torch here"
    )
    return [
        Plan(
            "choose-backend",
            f"Install tf-keras {series}, and have Transformers use TensorFlow alone",
            (*install_steps(situation, request), _use_tensorflow(True)),
            Extent.WHEEL,
            "tf-keras is Keras 2. TensorFlow and torch's Triton can crash in one process, as each "
            "has its own LLVM.",
        )
    ]


def _use_tensorflow(alone: bool) -> EditVariables:
    edit = VariableEdit("USE_TF", Action.SET, str(int(alone)))
    return EditVariables(f"Set USE_TF to {edit.value}", (edit,))


PLANNER = Planner(frozenset({"package-skew", "module-missing", "unrecognized"}), plan, rank=-1)
