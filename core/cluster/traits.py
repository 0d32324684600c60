"""What a report says about its machine, as named values that can be compared.

Left out is whatever changes from minute to minute or from job to job: free memory, GPU use and
UUIDs, job numbers, and the GPUs that a scheduler granted.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from cudafix.core.model.units import human_size

NONE = "none"
STACK_PACKAGE = re.compile(
    r"torch|nvidia|cuda|cupy|triton|numpy$|xformers|flash|mamba|causal-conv|deepspeed|apex$"
    r"|bitsandbytes|vllm|jax|tensorflow|tensorrt|onnxruntime|transformer-engine|mkl$"
    r"|ctranslate2|numba|llama-cpp|sgl"
)
_STACK_VARIABLE = re.compile(r"(LD|CUDA|NCCL|TORCH|PYTORCH|BNB|NVCC|TRITON)_|(CC|CXX|PYTHONPATH)$")
_PASSING_VARIABLE = re.compile(
    r"SLURM_|MASTER_|\w+_VISIBLE_DEVICES$|\w+_(JOBID|TASK_ID)$|(TMPDIR|TE?MP|HOME|USER|SHELL)$"
)


class Trait(NamedTuple):
    name: str
    matters: bool  # whether a difference in it can make a CUDA job pass here and fail there


def traits_of(report: Mapping[str, Any]) -> dict[Trait, str]:
    machine = report.get("machine")
    traits = {Trait(name, True): value for name, value in _stack(report, machine)}
    traits |= {Trait(name, False): value for name, value in _surroundings(machine)}
    compiled = {_text(_at(each, "package")) for each in _items(_at(machine, "extensions"))}
    for name, version in _entries(_at(machine, "packages")):
        if name != "torch":
            matters = name in compiled or bool(STACK_PACKAGE.search(name))
            traits[Trait(f"package {name}", matters)] = _text(version)
    for name, problem in _entries(_at(machine, "damaged_packages")):
        traits[Trait(f"metadata of {name}", True)] = _text(problem)
    node = _text(report.get("node"))
    for name, value in _entries(_at(machine, "variables")):
        if not _PASSING_VARIABLE.match(name):
            trait = Trait(f"variable {name}", bool(_STACK_VARIABLE.match(name)))
            traits[trait] = _on_any_node(_text(value), node) or '""'
    return {trait: value for trait, value in traits.items() if value not in ("", NONE)}


def _stack(report: Mapping[str, Any], machine: object) -> Iterator[tuple[str, str]]:
    hardware, host = _at(machine, "hardware"), _at(machine, "host")
    gpus = _items(_at(hardware, "gpus"))
    findings = [each for each in _items(report.get("findings")) if not _at(each, "resolved")]
    yield "findings", ", ".join(sorted({_text(_at(each, "cause")) for each in findings}))
    yield "GPUs", _counted(_gpu(gpu) for gpu in gpus)
    yield "GPU faults", _counted(filter(None, map(_gpu_fault, gpus)))
    yield "MIG slices", _counted(_text(_at(s, "name")) for g in gpus for s in _items(_at(g, "mig")))
    yield "GPUs in exclusive mode", str(sum(_at(gpu, "exclusive") is True for gpu in gpus) or "")
    yield "cards on the PCI bus", str(len(_items(_at(hardware, "pci_cards"))) or "")
    yield "NVML", _text(_at(hardware, "nvml"))
    yield "driver", _text(_at(hardware, "driver", "version"))
    yield "driver's CUDA", _text(_at(hardware, "driver", "cuda"))
    yield "kernel module", _text(_at(hardware, "kernel_module"))
    yield "libcuda", _text(_at(hardware, "libcuda"))
    yield "toolkit", _text(_at(machine, "build_toolkit", "version"))
    yield "compiler", _joined(_at(machine, "host_compiler"), "family", "version")
    yield "Python", _text(_at(machine, "python", "version"))
    yield "torch", _joined(_at(machine, "torch"), "version", "variant", between="+")
    for companion in _items(_at(machine, "companions")):
        yield f"build of {_text(_at(companion, 'name'))}", _text(_at(companion, "variant"))
    yield "glibc", _text(_at(host, "glibc"))
    yield "processor", _text(_at(host, "machine"))
    # Half the RAM by default, which varies by a few pages. Only a container's few MB matter.
    shared = _at(host, "shared_memory", "total")
    yield (
        "small /dev/shm",
        human_size(shared) if isinstance(shared, int) and shared < 1 << 30 else "",
    )


def _surroundings(machine: object) -> Iterator[tuple[str, str]]:
    host = _at(machine, "host")
    yield "system", _joined(host, "distribution", "distribution_version")
    yield "kernel", _text(_at(host, "kernel"))
    yield "container", _text(_at(host, "container"))
    yield "environment", _text(_at(machine, "python", "prefix"))
    yield "toolkit's folder", _text(_at(machine, "build_toolkit", "root"))
    toolkits = _items(_at(machine, "toolkits"))
    yield "installed toolkits", _counted(_text(_at(each, "version")) for each in toolkits)
    yield "network interfaces", _counted(map(_text, _items(_at(host, "interfaces"))))


def _on_any_node(value: str, node: str) -> str:
    """A path such as /scratch/gpu01 is the same setting on every node."""
    whole_word = rf"(?<![^\W_]){re.escape(node)}(?![^\W_])"
    return re.sub(whole_word, "NODE", value) if node and node in value else value


def _gpu(gpu: object) -> str:
    memory, capability = _at(gpu, "memory_total"), _at(gpu, "capability")
    size = human_size(memory) if isinstance(memory, int) and memory < 1 << 60 else ""
    facts = filter(None, (f"sm_{capability}" if isinstance(capability, int) else "", size))
    return f"{_text(_at(gpu, 'name'))} ({', '.join(facts)})".removesuffix(" ()")


def _gpu_fault(gpu: object) -> str:
    ecc = "uncorrected ECC errors" if _at(gpu, "uncorrected_errors") else ""
    fault = _at(gpu, "problem") or ecc
    return f"GPU {_text(_at(gpu, 'index'))}: {_text(fault)}" if fault else ""


def _at(value: object, *keys: str) -> object:
    """Reports come from files, so no shape is taken for granted. An unknown stays unknown."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        if value.keys() != {"unknown"}:
            value = value.get(key)
    return value


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _entries(value: object) -> list[tuple[str, object]]:
    return list(value.items()) if isinstance(value, dict) else []


def _text(value: object) -> str:
    if isinstance(value, dict) and "unknown" in value:
        return "unknown"
    return str(value) if isinstance(value, str | int | float) else NONE


def _joined(value: object, *keys: str, between: str = " ") -> str:
    parts = dict.fromkeys(_text(_at(value, key)) for key in keys)
    return between.join(part for part in parts if part not in ("", NONE))


def _counted(values: Iterator[str]) -> str:
    counts = sorted(Counter(values).items())
    return ", ".join(f"{count}x {value}" if count > 1 else value for value, count in counts)
