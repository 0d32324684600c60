"""What it takes to meet one need of a build."""

from dataclasses import dataclass

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.model.finding import Finding
from cudafix.core.model.plan import Decline, Step
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.core.session.situation import Planned


@dataclass(frozen=True)
class Problem:
    cause: str
    title: str

    @property
    def finding(self) -> Finding:
        return make_finding(self.cause, self.title)


@dataclass(frozen=True)
class Remedy:
    id: str = ""  # of the plan that it leads; empty when nothing is to be done
    title: str = ""
    problems: tuple[Problem, ...] = ()  # none where it only makes the build quicker
    steps: tuple[Step, ...] = ()
    edits: tuple[VariableEdit, ...] = ()
    cautions: tuple[str, ...] = ()
    blocked: str = ""  # why its problems cannot be mended here

    def answers(self, cause: str) -> bool:
        return any(problem.cause == cause for problem in self.problems)


NOTHING = Remedy()


def setting(name: str, value: object) -> VariableEdit:
    return VariableEdit(name, Action.SET, str(value))


def best_of(*answers: Planned) -> Planned:
    """Every plan in order, or where there is none, the first reason why."""
    plans = [plan for answer in answers if not isinstance(answer, Decline) for plan in answer]
    return plans or next((answer for answer in answers if isinstance(answer, Decline)), ())
