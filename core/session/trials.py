"""The loop's work in trial environments, where a wrong guess costs nothing."""

from collections.abc import Sequence
from dataclasses import replace
from time import time

from cudafix.core.changes.trial import Trial
from cudafix.core.model.errors import CudafixError, describe_bug
from cudafix.core.model.events import Emit
from cudafix.core.model.experiment import Experiment, Searching
from cudafix.core.model.plan import Decline, Plan


def run_experiment(experiment: Experiment, trial: Trial, emit: Emit) -> Sequence[Plan] | Decline:
    """Never raises, and always tells the views that it has ended."""
    latest = Searching(experiment.title, started=time())

    def tell(state: Searching) -> None:
        nonlocal latest
        latest = state
        emit(state)

    tell(latest)
    try:
        found = experiment.run(trial, tell)
    except (CudafixError, OSError) as error:
        found = Decline(f"The search could not go on: {error}")
    except Exception as error:  # one faulty fix must not end the run
        found = Decline(f"The search was skipped: {describe_bug(error)}")
    if not latest.ended:
        emit(replace(latest, activity="", ended=True))
    has_plans = found and not isinstance(found, Decline)
    return Decline("The search was cancelled.") if trial.cancelled and not has_plans else found
