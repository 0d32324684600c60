"""Rules for a GPU that CUDA cannot use. The messages are alike, so the machine decides."""

from cudafix.core.diagnosis.reading import Reading, Setting
from cudafix.core.diagnosis.stack import dotted_cuda
from cudafix.core.model.fact import Absent, known
from cudafix.core.model.snapshot import NvmlState

_CAUSE_OF_CODE = {
    "34": "cuda-library-shadowed",  # the toolkit's stub of libcuda was loaded
    "35": "driver-too-old",
    "100": "gpu-hidden",
    "101": "gpu-hidden",
    "209": "gpu-arch-unsupported",
    "214": "gpu-fault",
    "222": "driver-too-old",
    "303": "driver-missing",  # libcuda could not be loaded
    "700": "device-side-assert",
    "710": "device-side-assert",
    "803": "driver-library-mismatch",
    "804": "driver-library-mismatch",
}


def numbered_error(reading: Reading, setting: Setting) -> Reading:
    return reading.instead(_CAUSE_OF_CODE.get(reading.fields["code"], reading.cause))


def no_gpu_found(reading: Reading, setting: Setting) -> Reading:
    machine = setting.machine
    if machine is None:
        return reading
    hardware, torch = machine.hardware, known(machine.torch)
    visible = machine.variables.get("CUDA_VISIBLE_DEVICES")
    if hardware.nvml is NvmlState.VERSION_MISMATCH:
        return reading.instead("driver-library-mismatch")
    if isinstance(hardware.driver, Absent):
        return _without_driver(reading, setting)
    if reading.cause == "driver-missing":
        return reading
    if reading.cause == "cause-not-in-log" and torch and isinstance(torch.cuda, Absent):
        return reading.instead("torch-cpu-only", "torch {torch} is a CPU build")
    if visible is not None:
        return reading.instead(
            "gpu-hidden", "CUDA sees no GPU under CUDA_VISIBLE_DEVICES={found}"
        ).with_fields(variable="CUDA_VISIBLE_DEVICES", found=visible or '""')
    return reading


def old_driver(reading: Reading, setting: Setting) -> Reading:
    """The CUDA runtime calls a driver insufficient also when there is none."""
    has_none = setting.machine and isinstance(setting.machine.hardware.driver, Absent)
    if has_none and "insufficient" in setting.clue.message.lower():
        return _without_driver(reading, setting)
    found = dotted_cuda(reading.fields.get("found", "")) or setting.stack.driver_cuda
    return reading.with_fields(found=found)


def nvml_unknown_error(reading: Reading, setting: Setting) -> Reading:
    if setting.machine and isinstance(setting.machine.host.container, Absent):
        return reading.instead("driver-not-ready", "NVML cannot start, though a driver is loaded")
    return reading


def _without_driver(reading: Reading, setting: Setting) -> Reading:
    if setting.machine and known(setting.machine.host.container):
        return reading.instead("container-gpu-missing")
    return reading if reading.cause == "driver-missing" else reading.instead("driver-missing")
