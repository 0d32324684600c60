"""A small venv of the user's own, on top of an environment that they may not change."""

from cudafix.core.installers.installer import Installer
from cudafix.core.installers.request import PackageRequest, Place
from cudafix.core.installers.wheels import index_options
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Manual, Step
from cudafix.core.model.snapshot import Manager


def _owns(place: Place, request: PackageRequest, name: str) -> bool:
    target = known(place.snapshot.target)
    return target is not None and target.externally_managed


def _steps(place: Place, request: PackageRequest) -> tuple[Step, ...]:
    target = known(place.snapshot.target)
    assert target
    install = (".venv/bin/python", "-m", "pip", "install", *index_options(False, request.index))
    return (
        Manual(
            "Make a virtual environment, as the system's package manager owns this Python",
            (str(target.python), "-m", "venv", ".venv"),
        ),
        Manual(f"Install {request} in it", (*install, *request.add)),
    )


INSTALLER = Installer(Manager.PIP, rank=0, owns=_owns, steps=_steps)
