"""Fixes that install a published wheel."""

from cudafix.core.session.situation import Planner
from cudafix.fixes.packages import (
    bitsandbytes_override,
    bitsandbytes_release,
    bound_wheel,
    companion,
    matching_set,
    newer_torch,
    numpy_abi,
    own_copy,
    pin_torch,
    restore_torch,
    torch_index,
    triton,
)

PLANNERS: tuple[Planner, ...] = (
    own_copy.PLANNER,
    restore_torch.PLANNER,
    companion.PLANNER,
    pin_torch.PLANNER,
    newer_torch.PLANNER,
    bound_wheel.PLANNER,
    bitsandbytes_override.PLANNER,
    bitsandbytes_release.PLANNER,
    numpy_abi.PLANNER,
    triton.PLANNER,
    torch_index.PLANNER,
    matching_set.PLANNER,
)
