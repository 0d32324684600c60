"""Faults in the program or in a package's source, which no change of environment repairs."""

import re

from cudafix.core.model.plan import Manual, Plan
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual.advice import advice, pip, run_again

_DECLARED_IN = {
    "cstdint": r"u?int(\d+|ptr|max)_t|U?INT\d+_(MAX|MIN)",
    "cfloat": r"(FLT|DBL)_\w+",
    "limits": r"numeric_limits",
    "stdexcept": r"(runtime|logic)_error|invalid_argument|out_of_range",
    "thrust/sort.h": r"sort_by_key",
    "thrust/execution_policy.h": r"device",
}


def plan(situation: Situation) -> Planned:
    return [_BY_CAUSE[situation.finding.cause](situation)]


def _find_bad_index(situation: Situation) -> Plan:
    return advice(
        "find-failing-kernel",
        "Find the operation with the bad index",
        run_again(situation, "Make the traceback point at the real line", CUDA_LAUNCH_BLOCKING="1"),
        Manual(
            "Check the labels or tokens that go into it",
            text="assert 0 <= indices.min() and indices.max() < size  # classes, or embedding rows",
        ),
        Manual(
            "For a kernel of your own, find the bad address", text="compute-sanitizer python ..."
        ),
    )


def _spawn(situation: Situation) -> Plan:
    said = " ".join(evidence.text for evidence in situation.finding.evidence)
    uses_vllm = "vllm" in said.lower() or "vllm" in situation.snapshot.packages
    return advice(
        "use-spawn",
        "Start workers with spawn",
        run_again(situation, "For vLLM's workers", VLLM_WORKER_MULTIPROC_METHOD="spawn")
        if uses_vllm
        else None,
        Manual(
            "For your own processes",
            text='if __name__ == "__main__":\n    torch.multiprocessing.set_start_method("spawn")',
        ),
        Manual("For a DataLoader, keep the dataset's tensors on the CPU and move each batch after"),
    )


def _add_include(situation: Situation) -> Plan:
    symbol = situation.finding.details.get("symbol", "").rpartition("::")[2]
    header = next((h for h, names in _DECLARED_IN.items() if re.fullmatch(names, symbol)), "HEADER")
    return advice(
        "add-include",
        "Add the missing #include to the source",
        Manual(
            "In the file that the error names, include what declares the name",
            text=f"#include <{header}>",
        ),
        _install_edited(situation),
    )


def _port_source(situation: Situation) -> Plan:
    return advice(
        "port-source",
        "Take a newer source, or port this one",
        Manual("Look for a newer release or a fork that supports this torch"),
        Manual(
            "Or replace what torch has removed",
            text="THC/THC.h      ->  ATen/cuda/CUDAContext.h\nTHCudaCheck    ->  C10_CUDA_CHECK\n"
            "THCCeilDiv     ->  at::ceil_div, in ATen/ceil_div.h\nAT_CHECK       ->  TORCH_CHECK\n"
            "tensor.type()  ->  tensor.scalar_type(), in AT_DISPATCH",
        ),
        _install_edited(situation),
    )


def _raise_standard(situation: Situation) -> Plan:
    standard = 17 if situation.finding.details.get("needed") in ("14", "17") else 20
    return advice(
        "edit-cxx-standard",
        f"Change the package's -std flag to C++{standard}",
        Manual("In its source, find the flag", text="grep -rnE 'std=c\\+\\+|CXX_STANDARD' ."),
        Manual("Change it for both cxx and nvcc, or delete it", text=f"-std=c++{standard}"),
        _install_edited(situation),
    )


def _install_edited(situation: Situation) -> Manual:
    return pip(
        situation, "Install from that source's folder", "install", "--no-build-isolation", "."
    )


_BY_CAUSE = {
    "device-side-assert": _find_bad_index,
    "fork-after-cuda": _spawn,
    "source-missing-include": _add_include,
    "source-torch-incompatible": _port_source,
    "cxx-standard-too-old": _raise_standard,
}
PLANNER = Planner(frozenset(_BY_CAUSE), plan)
