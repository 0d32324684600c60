"""Fixes for shared libraries that are missing, hidden by another copy, or too old."""

from cudafix.core.session.situation import Planner
from cudafix.fixes.libraries import (
    add_folder,
    add_wheels,
    fetch_wheel,
    libstdcxx,
    mkl,
    restore_wheels,
    unshadow,
)
from cudafix.fixes.libraries.set_by_command import also_in_command

PLANNERS: tuple[Planner, ...] = (
    also_in_command(unshadow.PLANNER),
    restore_wheels.PLANNER,
    also_in_command(add_wheels.PLANNER),
    also_in_command(add_folder.PLANNER),
    also_in_command(fetch_wheel.PLANNER),
    also_in_command(libstdcxx.PLANNER),
    also_in_command(mkl.PLANNER),
)
