"""A driver that CUDA calls too old."""

from cudafix.core.diagnosis.causes.device.gpu_hidden import without_driver
from cudafix.core.diagnosis.reading import Reading, Setting
from cudafix.core.diagnosis.stack import dotted_cuda
from cudafix.core.model.fact import Absent


def old_driver(reading: Reading, setting: Setting) -> Reading:
    """The CUDA runtime calls a driver insufficient also when there is none."""
    has_none = setting.machine and isinstance(setting.machine.hardware.driver, Absent)
    if has_none and "insufficient" in setting.match.message.lower():
        return without_driver(reading, setting)
    found = dotted_cuda(reading.fields.get("found", "")) or setting.stack.driver_cuda
    return reading.with_fields(found=found)
