"""The earlier spelling of `core.installers.steps`, until its callers have moved."""

from collections.abc import Sequence

from cudafix.core.installers import steps
from cudafix.core.installers.request import PackageRequest, Place
from cudafix.core.installers.steps import folder_steps, wheel_steps
from cudafix.core.model.plan import Step

__all__ = ["folder_steps", "install_steps", "wheel_steps"]


def install_steps(
    place: Place,
    requirements: Sequence[str],
    *,
    what: str = "",
    index: str = "",
    dependencies: bool = False,
    reinstall: bool = False,
    replacing: Sequence[str] = (),
) -> tuple[Step, ...]:
    add, remove = tuple(requirements), tuple(replacing)
    return steps.install_steps(
        place, PackageRequest(add, remove, what, index, dependencies, reinstall)
    )
