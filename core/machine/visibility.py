"""Which of the GPUs that NVML lists a CUDA program sees. NVML ignores CUDA_VISIBLE_DEVICES."""

import re

from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import Gpu, Snapshot

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
_JOB_VARIABLES = ("PBS_JOBID", "LSB_JOBID", "SGE_TASK_ID")


def visible_gpus(snapshot: Snapshot) -> tuple[Gpu, ...]:
    """As CUDA reads the list: it stops at the first bad entry, and a repeat empties it."""
    gpus, value = _in_cudas_order(snapshot), snapshot.variables.get(VISIBLE_DEVICES)
    if value is None:
        return gpus
    entries = [entry.strip() for entry in value.split(",")]
    visible: list[Gpu] = []
    for entry in entries:
        gpu = _named(entry, gpus)
        if gpu is None:
            break
        if gpu not in visible:
            visible.append(gpu)
        elif not entry.startswith("MIG-"):
            return ()
    return tuple(visible)


def is_cpu_run(snapshot: Snapshot) -> bool:
    """The two usual ways to ask for no GPU."""
    return snapshot.variables.get(VISIBLE_DEVICES, "0").strip() in ("", "-1")


def visible_name(gpu: Gpu) -> str:
    """For CUDA_VISIBLE_DEVICES. NVML's index would be wrong where CUDA's order differs."""
    return gpu.uuid or str(gpu.index)


def without_instances(snapshot: Snapshot) -> tuple[Gpu, ...]:
    """Those in MIG mode with no instance, as after a reboot. They run nothing."""
    return tuple(gpu for gpu in snapshot.hardware.gpus if gpu.mig == ())


def is_scheduled(snapshot: Snapshot) -> bool:
    """Whether a scheduler hands out this machine's GPUs, to this job or to a later one."""
    in_job = any(name in snapshot.variables for name in _JOB_VARIABLES)
    return in_job or known(snapshot.host.slurm) is not None


def _in_cudas_order(snapshot: Snapshot) -> tuple[Gpu, ...]:
    """NVML goes by PCI address. CUDA puts the fastest first, which is as a rule the newest."""
    if snapshot.variables.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return snapshot.hardware.gpus
    return tuple(sorted(snapshot.hardware.gpus, key=lambda gpu: -(known(gpu.capability) or 0)))


def _named(entry: str, gpus: tuple[Gpu, ...]) -> Gpu | None:
    if ordinal := re.match(r"\+?(\d{1,9})", entry, re.ASCII):
        return next(iter(gpus[int(ordinal[1]) :]), None)
    if not entry.startswith(("GPU-", "MIG-")):
        return None
    parent = entry.removeprefix("MIG-").partition("/")[0]  # older drivers: MIG-GPU-uuid/1/0
    owners = [
        gpu
        for gpu in gpus
        if gpu.uuid.startswith(parent)
        or any(part.uuid.startswith(entry) for part in known(gpu.mig) or ())
    ]
    return owners[0] if len(owners) == 1 and parent else None
