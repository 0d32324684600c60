"""Steps for the user to take, exact for this machine, and two automatic fixes of a variable."""

from cudafix.core.session.situation import Planner
from cudafix.fixes.manual import (
    availability,
    container,
    disk_space,
    distributed,
    driver_restart,
    gpu_memory,
    gpu_request,
    host_memory,
    library_search,
    own_build,
    own_choice,
    system_driver,
    system_package,
    system_toolchain,
    user_code,
    visible_devices,
)

PLANNERS: tuple[Planner, ...] = (
    visible_devices.PLANNER,
    gpu_request.PLANNER,
    gpu_memory.PLANNER,
    system_driver.PLANNER,
    driver_restart.PLANNER,
    container.PLANNER,
    host_memory.PLANNER,
    disk_space.PLANNER,
    distributed.PLANNER,
    availability.PLANNER,
    system_package.PLANNER,
    system_toolchain.PLANNER,
    user_code.PLANNER,
    own_build.PLANNER,
    own_choice.PLANNER,
    library_search.PLANNER,
)
