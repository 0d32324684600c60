"""From the solver's wheels to steps that install and check them."""

from collections.abc import Sequence

from cudafix.core import data
from cudafix.core.frameworks.solution import Wheel
from cudafix.core.installers.request import PackageRequest
from cudafix.core.installers.steps import install_steps
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Check, Manual, Step
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.packages.requirements import objections_to
from cudafix.core.session.situation import Situation


def steps_for(
    situation: Situation,
    wheels: Sequence[Wheel],
    checks: Sequence[Check],
    *,
    dependencies: bool = False,
    replacing: Sequence[str] = (),
) -> tuple[Step, ...]:
    variant = next((wheel.variant for wheel in wheels if not wheel.ordinary), "")
    request = PackageRequest(
        tuple(wheel.requirement for wheel in wheels),
        tuple(replacing),
        label=", ".join(map(str, wheels)),
        index=index_of(situation, variant) if variant else "",
        dependencies=dependencies,
        reinstall=any(_looks_installed(situation.snapshot, wheel) for wheel in wheels),
        # An unlabelled CUDA wheel can be told from PyPI's CPU one only by asking no other index.
        index_only=any(not wheel.ordinary and not wheel.labelled for wheel in wheels),
    )
    return checked(install_steps(situation, request), *checks)


def checked(steps: Sequence[Step], *checks: Check) -> tuple[Step, ...]:
    """Steps left to the user may end in another environment, where these checks mean nothing."""
    return tuple(steps) if any(isinstance(step, Manual) for step in steps) else (*steps, *checks)


def index_of(situation: Situation, variant: str) -> str:
    return f"{situation.sources.torch_index.rstrip('/')}/{variant}"


def unmet_requirements(snapshot: Snapshot, wheel: Wheel) -> tuple[str, ...]:
    return tuple(each.need for each in objections_to(snapshot, wheel.name, wheel.version))


def newer_than_tables(snapshot: Snapshot) -> str:
    """What to add to a refusal, where it may only be due to cudafix's age."""
    torch = known(snapshot.torch)
    if torch is None or torch.version <= data.torch_releases()[-1].version:
        return ""
    return f" cudafix's tables end on {data.checked_on()}: a newer cudafix may know one."


def _looks_installed(snapshot: Snapshot, wheel: Wheel) -> bool:
    """An installer would take the present files for this wheel, and leave them."""
    package = snapshot.packages.get(wheel.name)
    asked = wheel.requirement.rpartition("=")[2]
    return snapshot.probed and package is not None and str(package.version) == asked
