"""A build that cannot import torch."""

import re

from cudafix.core.diagnosis.reading import Reading, Setting
from cudafix.core.model.fact import Absent, known
from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot

_ISOLATED = re.compile(
    r"pip-build-env|builds-v\d|build-env-|Installing build dependencies|requirements to build"
    r"|get_requires_for_build|build-isolation|extra-build-dependencies"
)
_RUN_DIRECTLY = re.compile(r"setup\.py egg_info|\(setup\.py\)|pip-setuptools-caller")


def torch_absent_from_build(reading: Reading, setting: Setting) -> Reading:
    """Isolation hides an installed torch. Without isolation, torch is really not installed."""
    text = setting.match.before(20_000) + setting.match.after()
    not_isolated = _RUN_DIRECTLY.search(text) and not _ISOLATED.search(text)
    if not_isolated or (setting.machine and isinstance(setting.machine.torch, Absent)):
        return reading.instead(
            "build-dependency-missing",
            "{package} needs torch to build, and torch is not installed",
            "The build needs torch, which is not installed",
        )
    return reading


def detect(machine: Snapshot, details: Details) -> bool | None:
    return bool(known(machine.torch)) or None
