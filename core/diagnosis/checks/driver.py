"""A driver or GPU that is there and does not work. Having none is no fault."""

from collections.abc import Iterator

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.loader.names import LIBCUDA
from cudafix.core.loader.search import Route
from cudafix.core.machine.libraries import shadows
from cudafix.core.machine.libraries.survey import LibrarySurvey
from cudafix.core.machine.visibility import (
    VISIBLE_DEVICES,
    is_cpu_run,
    visible_gpus,
    without_instances,
)
from cudafix.core.model.fact import Absent, Unknown, known
from cudafix.core.model.finding import Finding
from cudafix.core.model.snapshot import Hardware, NvmlState, Snapshot


def driver_faults(survey: LibrarySurvey) -> Iterator[Finding]:
    snapshot = survey.snapshot
    if snapshot.hardware.assumed:
        return
    yield from _broken_gpus(snapshot.hardware)
    if snapshot.hardware.nvml is NvmlState.WORKING and snapshot.hardware.gpus:
        yield from _wrong_libcuda(survey)
        yield from _hidden_gpus(snapshot)
    elif cause := _why_nvml_fails(snapshot):
        reason = _reason(snapshot.hardware)
        yield make_finding(cause, f"The NVIDIA driver does not work: {reason}")


def _reason(hardware: Hardware) -> str:
    driver = hardware.driver
    if hardware.forbidden_gpus and not hardware.gpus:
        return "this user may not open any GPU's /dev/nvidia* file"
    return driver.reason if isinstance(driver, Absent | Unknown) else "NVML stopped answering"


def _broken_gpus(hardware: Hardware) -> Iterator[Finding]:
    for gpu in hardware.gpus:
        if gpu.problem:
            yield make_finding("gpu-fault", f"GPU {gpu.index} does not work: {gpu.problem}")
        elif gpu.uncorrected_errors:
            errors = f"{gpu.uncorrected_errors} uncorrected memory errors"
            yield make_finding("gpu-fault", f"GPU {gpu.index} ({gpu.name}) has had {errors}")


def _why_nvml_fails(snapshot: Snapshot) -> str:
    hardware, in_container = snapshot.hardware, bool(known(snapshot.host.container))
    if any(gpu.problem for gpu in hardware.gpus):
        return ""
    match hardware.nvml:
        case NvmlState.VERSION_MISMATCH:
            return "driver-library-mismatch"
        case NvmlState.FAILED if in_container and "Unknown Error" in _reason(hardware):
            return "container-lost-gpu"
        case NvmlState.HUNG | NvmlState.FAILED:
            return "driver-not-ready"
        case NvmlState.NO_PERMISSION if not _may_lack_gpus(snapshot):
            return "driver-not-ready"
        case NvmlState.DRIVER_NOT_LOADED | NvmlState.LIBRARY_MISSING:
            # An image build sees its host's cards and kernel module, and is given no driver.
            unused = hardware.pci_cards and not known(hardware.kernel_module) and not in_container
            return "driver-missing" if unused and _wants_gpu(snapshot) else ""
    return ""


def _may_lack_gpus(snapshot: Snapshot) -> bool:
    slurm = known(snapshot.host.slurm)
    return not _wants_gpu(snapshot) or (slurm is not None and not slurm.gpus_granted)


def _wants_gpu(snapshot: Snapshot) -> bool:
    devices = {build.device for build in snapshot.frameworks} - {""}
    return not devices or "cuda" in devices


def _wrong_libcuda(survey: LibrarySurvey) -> Iterator[Finding]:
    program = survey.python()
    copies = program.order.copies(LIBCUDA, program.order.program) if program else iter(())
    winner = next(copies, None)
    if winner is None or winner.route is not Route.LIBRARY_PATH:
        return
    release = shadows.driver_release(winner.path)
    stubs = [stub for stub in shadows.stub_drivers(survey) if stub.path.name == LIBCUDA]
    if any(stub.entry == winner.entry for stub in stubs):
        cause, what = "cuda-library-shadowed", "a stub that is only for linking"
    elif release and release < shadows.running_driver(survey):  # a newer one may be supported
        cause, what = "driver-library-mismatch", f"the library of driver {release[0]}"
    else:
        return
    yield make_finding(
        cause,
        f"{winner.entry} on LD_LIBRARY_PATH hides the driver's {LIBCUDA} with {what}",
        {"library": LIBCUDA, "variable": "LD_LIBRARY_PATH", "path": winner.entry},
        next_action=f"Take {winner.entry} off LD_LIBRARY_PATH.",
    )


def _hidden_gpus(snapshot: Snapshot) -> Iterator[Finding]:
    if _may_lack_gpus(snapshot) or is_cpu_run(snapshot):
        return
    gpus, visible = snapshot.hardware.gpus, visible_gpus(snapshot)
    # A GPU that has not told its UUID may be the one that is named.
    value = snapshot.variables.get(VISIBLE_DEVICES, "")
    is_unsure = value.startswith(("GPU-", "MIG-")) and not all(gpu.uuid for gpu in gpus)
    if not visible and not is_unsure:
        count = "the only GPU" if len(gpus) == 1 else f"all {len(gpus)} GPUs"
        title = f"{VISIBLE_DEVICES}={value!r} hides {count}"
        yield make_finding("gpu-hidden", title, {"variable": VISIBLE_DEVICES})
    elif visible and set(visible) <= set(without_instances(snapshot)):
        yield make_finding(
            "gpu-hidden",
            f"GPU {visible[0].index} is in MIG mode and has no instance, so CUDA cannot use it",
            explanation="MIG mode lasts over a reboot, and its instances do not.",
            next_action="As root, create an instance or turn MIG off.",
        )
