"""NVML's unknown error, inside a container and outside one."""

from cudafix.core.diagnosis.reading import Reading, Setting
from cudafix.core.model.fact import Absent


def nvml_unknown_error(reading: Reading, setting: Setting) -> Reading:
    if setting.machine and isinstance(setting.machine.host.container, Absent):
        return reading.instead("driver-not-ready", "NVML cannot start, though a driver is loaded")
    return reading
