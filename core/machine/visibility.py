"""Which of the GPUs that NVML lists a CUDA program sees. NVML ignores CUDA_VISIBLE_DEVICES."""

import re

from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import Gpu, Snapshot

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
_JOB_VARIABLES = ("PBS_JOBID", "LSB_JOBID", "SGE_TASK_ID")


def visible_gpus(snapshot: Snapshot) -> tuple[Gpu, ...]:
    """As CUDA reads the list: it stops at the first bad entry, and a repeat empties it."""
    gpus, value = snapshot.hardware.gpus, snapshot.variables.get(VISIBLE_DEVICES)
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


def is_scheduled(snapshot: Snapshot) -> bool:
    """Whether a scheduler hands out this machine's GPUs, to this job or to a later one."""
    in_job = any(name in snapshot.variables for name in _JOB_VARIABLES)
    return in_job or known(snapshot.host.slurm) is not None


def _named(entry: str, gpus: tuple[Gpu, ...]) -> Gpu | None:
    if ordinal := re.match(r"\+?(\d{1,9})", entry, re.ASCII):
        return next((gpu for gpu in gpus if gpu.index == int(ordinal[1])), None)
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
