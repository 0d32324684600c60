"""Whether the machine agrees with a finding that was made from a log."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias

from packaging.version import Version

from cudafix.core import data
from cudafix.core.frameworks.solver import violations
from cudafix.core.model.fact import Absent, Fact, Unknown, known
from cudafix.core.model.finding import Confirmation, Finding
from cudafix.core.model.snapshot import NvmlState, Snapshot

# True where the machine shows the fault, False where it rules it out, None where it cannot tell.
_Test: TypeAlias = Callable[[Finding, Snapshot], bool | None]

_SMALL_SHARED_MEMORY = 1 << 30


def confirmed(finding: Finding, machine: Snapshot, replayed: bool) -> Finding:
    """A replay is never contradicted: it did happen here, perhaps under settings of its own."""
    package = finding.details.get("package")
    for violation in violations(machine):
        blamed = violation.details.get("package", package)
        if violation.cause == finding.cause and package in (None, blamed):
            details = {**violation.details, **finding.details}
            return replace(
                finding, title=violation.title, details=details, confirmation=Confirmation.CONFIRMED
            )
    test = _TESTS.get(finding.cause)
    shown = test(finding, machine) if test else None
    if shown:
        return replace(finding, confirmation=Confirmation.CONFIRMED)
    if shown is False and not replayed:
        return replace(finding, confirmation=Confirmation.CONTRADICTED)
    return finding


def _is_absent(fact: Fact[object]) -> bool | None:
    return None if isinstance(fact, Unknown) else isinstance(fact, Absent)


def _nvcc_version(machine: Snapshot) -> Version | None:
    toolkit = known(machine.build_toolkit)
    return known(toolkit.version) if toolkit else None


def _no_nvcc(finding: Finding, machine: Snapshot) -> bool | None:
    toolkit = known(machine.build_toolkit)
    return _is_absent(toolkit.nvcc if toolkit else machine.build_toolkit)


def _toolkit_differs(finding: Finding, machine: Snapshot) -> bool | None:
    torch, nvcc = known(machine.torch), _nvcc_version(machine)
    cuda = known(torch.cuda) if torch else None
    return cuda.release[:2] != nvcc.release[:2] if cuda and nvcc else None


def _architecture_refused(finding: Finding, machine: Snapshot) -> bool | None:
    nvcc, arch = _nvcc_version(machine), finding.details.get("arch", "")
    release = data.cuda_release(nvcc) if nvcc else None
    return int(arch) not in release.archs if release and arch.isdigit() else None


def _compiler_too_new(finding: Finding, machine: Snapshot) -> bool | None:
    nvcc = _nvcc_version(machine)
    release = data.cuda_release(nvcc) if nvcc else None
    compilers = filter(None, map(known, (machine.host_compiler, machine.cxx_compiler)))
    majors = [v.major for each in compilers if each.family == "gcc" and (v := known(each.version))]
    return max(majors) > release.gcc_max if release and majors else None


def _component_missing(finding: Finding, machine: Snapshot) -> bool | None:
    toolkit = known(machine.build_toolkit)
    component = data.component_of_header(finding.details.get("header", ""))
    return (component.name in toolkit.missing or None) if toolkit and component else None


def _toolkit_mixed(finding: Finding, machine: Snapshot) -> bool | None:
    toolkit = known(machine.build_toolkit)
    return True if toolkit and toolkit.mixed else None


def _cudart_unlinkable(finding: Finding, machine: Snapshot) -> bool | None:
    toolkit = known(machine.build_toolkit)
    is_cudart = finding.details.get("library") == "cudart"
    return not toolkit.links_cudart if toolkit and is_cudart else None


def _no_python_headers(finding: Finding, machine: Snapshot) -> bool | None:
    target = known(machine.target)
    return _is_absent(target.python_headers) if target else None


def _tool_missing(finding: Finding, machine: Snapshot) -> bool | None:
    tool = finding.details.get("tool")
    return (tool not in machine.tools or None) if tool in ("ninja", "cmake", "git") else None


def _glibc_too_old(finding: Finding, machine: Snapshot) -> bool | None:
    glibc, needed = known(machine.host.glibc), finding.details.get("needed", "")
    release = tuple(
        int(part) for part in needed.removeprefix("GLIBC_").split(".") if part.isdigit()
    )
    return glibc.release < release if glibc and release else None


def _torch_is_cpu_only(finding: Finding, machine: Snapshot) -> bool | None:
    torch = known(machine.torch)
    is_about_torch = finding.details.get("package", "torch") == "torch"
    return _is_absent(torch.cuda) if torch and is_about_torch else None


def _shared_memory_small(finding: Finding, machine: Snapshot) -> bool | None:
    space = known(machine.host.shared_memory)
    return (space.total <= _SMALL_SHARED_MEMORY or None) if space else None


def _nothing_to_build_for(finding: Finding, machine: Snapshot) -> bool | None:
    named = machine.variables.get("TORCH_CUDA_ARCH_LIST")
    refused = finding.details.get("found")
    return (
        refused in named if refused and named else not named and not machine.hardware.gpus
    ) or None


_TESTS: Mapping[str, _Test] = {
    "nvcc-missing": _no_nvcc,
    "toolkit-torch-mismatch": _toolkit_differs,
    "toolkit-too-old": _architecture_refused,
    "toolkit-too-new": _architecture_refused,
    "arch-list-invalid": _nothing_to_build_for,
    "host-compiler-missing": lambda _, machine: _is_absent(machine.cxx_compiler) or None,
    "host-compiler-too-new": _compiler_too_new,
    "cuda-headers-missing": _component_missing,
    "cuda-headers-mixed": _toolkit_mixed,
    "python-headers-missing": _no_python_headers,
    "build-tool-missing": _tool_missing,
    "link-library-missing": _cudart_unlinkable,
    "build-isolation": lambda _, machine: bool(known(machine.torch)) or None,
    "glibc-too-old": _glibc_too_old,
    "torch-cpu-only": _torch_is_cpu_only,
    "driver-missing": lambda _, machine: _is_absent(machine.hardware.driver),
    "container-gpu-missing": lambda _, machine: _is_absent(machine.hardware.driver) or None,
    "driver-library-mismatch": lambda _, m: m.hardware.nvml is NvmlState.VERSION_MISMATCH or None,
    "gpu-hidden": lambda _, machine: "CUDA_VISIBLE_DEVICES" in machine.variables or None,
    "shared-memory-too-small": _shared_memory_small,
}
