import pytest
from lab.machines import machine, situation
from manual.planning import lines, on, plans_for, with_hardware

from cudafix.core.model.snapshot import Gpu, GpuProcess, Slurm

GIB = 1 << 30
SHARED = with_hardware(
    machine(),
    gpus=(
        Gpu(0, "H100", 90, "", 80 * GIB, 60 * GIB, processes=(GpuProcess(41, "python", 60 * GIB),)),
        Gpu(1, "H100", 90, "", 80 * GIB, 0),
    ),
)


def plans(snapshot, requested, free, allocated, unused):
    sizes = {"requested": requested, "free": free, "allocated": allocated, "total": 80}
    sizes["reserved_unused"] = unused
    details = {f"{name}_bytes": str(int(size * GIB)) for name, size in sizes.items()}
    return plans_for(situation("gpu-out-of-memory", snapshot, ["python", "a.py"], **details))


@pytest.mark.parametrize(
    "figures, ids",
    [
        ((256, 70, 2, 0), ["shrink-allocation"]),
        ((48, 30, 49, 0), ["shrink-allocation"]),
        ((2, 0.1, 19, 0.1), ["free-gpu-memory", "use-less-gpu-memory"]),
        ((4, 1, 60, 18), ["defragment-gpu-memory", "use-less-gpu-memory"]),
        ((0.02, 0.01, 78.5, 0.3), ["use-less-gpu-memory"]),
        ((20, 1, 70, 8), ["use-less-gpu-memory"]),
    ],
)
def test_the_figures_decide(figures, ids):
    assert [plan.id for plan in plans(machine(), *figures)] == ids


@pytest.mark.parametrize(
    "torch, before, after",
    [
        ("2.5.1+cu124", "", "expandable_segments:True"),
        ("2.0.1+cu118", "", "max_split_size_mb:128"),
        ("2.5.1+cu124", "max_split_size_mb:64", "max_split_size_mb:64,expandable_segments:True"),
        ("2.5.1+cu124", "expandable_segments:True", None),
        ("2.5.1+cu124", "backend:cudaMallocAsync", None),
    ],
)
def test_the_allocators_setting_is_added_to_and_never_overruled(torch, before, after):
    snapshot = machine(torch=torch, variables={"PYTORCH_CUDA_ALLOC_CONF": before})
    step = plans(snapshot, 4, 1, 60, 18)[0].steps[0]
    assert (step.edits[0].value if hasattr(step, "edits") else None) == after


def test_the_other_process_and_an_idle_gpu_are_named():
    first = plans_for(situation("gpu-out-of-memory", SHARED, ["python", "a.py"]))[0]
    assert "process 41 holds 60 GiB of GPU 0" in first.why
    assert "CUDA_VISIBLE_DEVICES=1 python a.py" in lines(first)


def test_an_idle_gpu_is_not_offered_under_a_scheduler():
    first = plans(on(SHARED, slurm=Slurm("7", True)), 2, 0.1, 19, 0.1)[0]
    assert first.id == "free-gpu-memory" and "CUDA_VISIBLE_DEVICES" not in lines(first)
