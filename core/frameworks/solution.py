"""What the solver is asked, and what it answers."""

from dataclasses import dataclass

from cudafix.core.frameworks.wheel import Wheel
from cudafix.core.model.snapshot import Torch


@dataclass(frozen=True)
class Needs:
    """What a failure or a build demands of torch, beyond a sound stack."""

    torch: str = ""  # a specifier
    cuda_major: int | None = None
    gpu: bool = False  # a CUDA build, even where no GPU can be seen
    newest: bool = False  # the newest release that fits, and not the nearest


@dataclass(frozen=True)
class Solution:
    torch: Torch  # as it will be
    wheels: tuple[Wheel, ...]  # torch first, where it moves
    reasons: tuple[str, ...] = ()
    cannot_keep: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()

    @property
    def moves_torch(self) -> bool:
        return any(wheel.name == "torch" for wheel in self.wheels)

    @property
    def ordinary(self) -> bool:
        """Everything comes from the ordinary index."""
        return all(wheel.ordinary for wheel in self.wheels)
