"""Rules for failed builds."""

import re

from packaging.version import Version

from cudafix.core import data
from cudafix.core.diagnosis.reading import Reading, Setting
from cudafix.core.model.fact import Absent, known

_ISOLATED = re.compile(
    r"pip-build-env|builds-v\d|build-env-|Installing build dependencies|requirements to build"
    r"|get_requires_for_build|build-isolation|extra-build-dependencies"
)
_ISOLATED_TORCH = re.compile(r"(?:pip-build-env|builds-v\d|build-env-)\S{1,200}/torch/")
_RUN_DIRECTLY = re.compile(r"setup\.py egg_info|\(setup\.py\)|pip-setuptools-caller")


def refused_architecture(reading: Reading, setting: Setting) -> Reading:
    """nvcc refuses an architecture in the same words whether it is too old or too new for it."""
    arch = int(reading.fields["arch"][:4])
    knowing = [release.version for release in data.cuda_releases() if arch in release.archs]
    nvcc = Version(setting.stack.nvcc) if setting.stack.nvcc else None
    if _was_dropped(arch, knowing, nvcc):
        return reading.instead(
            "toolkit-too-new",
            "nvcc {nvcc} no longer compiles for sm_{arch}",
            "This nvcc no longer compiles for sm_{arch}",
        )
    generation = data.generation(arch)
    first = knowing[0] if knowing else None
    if generation and first == data.cuda_releases()[0].version:
        first = generation.first_cuda
    return reading.instead(
        "toolkit-too-old",
        "sm_{arch} needs CUDA {needed} or later, but nvcc is {nvcc}",
        "sm_{arch} needs CUDA {needed} or later, and this nvcc is older",
        "This nvcc is too old to know sm_{arch}",
    ).with_fields(needed=str(first or ""))


def _was_dropped(arch: int, knowing: list[Version], nvcc: Version | None) -> bool:
    newest = data.cuda_releases()[-1]
    if not knowing:
        return arch < min(newest.archs)
    if nvcc and nvcc > knowing[-1]:
        return True
    generation = data.generation(arch)
    if nvcc and nvcc < knowing[0]:
        first = generation.first_cuda if generation else None
        return bool(first and nvcc >= first and arch < min(newest.archs))
    return arch not in newest.archs


def torch_of_isolated_build(reading: Reading, setting: Setting) -> Reading:
    """The toolkit may suit the user's torch, and clash only with one that the build downloaded."""
    torch = known(setting.machine.torch) if setting.machine else None
    own = known(torch.cuda) if torch else None
    nvcc_major = reading.fields.get("found", "").partition(".")[0]
    if own and str(own.major) == nvcc_major and _ISOLATED_TORCH.search(setting.clue.before()):
        return reading.instead(
            "build-isolation",
            "The isolated build fetched a torch for CUDA {needed}, and yours is for {torch_cuda}",
        )
    return reading


def torch_absent_from_build(reading: Reading, setting: Setting) -> Reading:
    """Isolation hides an installed torch. Without isolation, torch is really not installed."""
    text = setting.clue.before(20_000) + setting.clue.after()
    not_isolated = _RUN_DIRECTLY.search(text) and not _ISOLATED.search(text)
    if not_isolated or (setting.machine and isinstance(setting.machine.torch, Absent)):
        return reading.instead(
            "build-dependency-missing",
            "{package} needs torch to build, and torch is not installed",
            "The build needs torch, which is not installed",
        )
    return reading
