"""A snapshot as JSON: the "machine" key of a report."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

from cudafix.core.model import snapshot as model
from cudafix.core.model.fact import Absent, Unknown
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.system.redact import redact

RECORD_FORMAT = 1

# Scripts and saved reports rely on these keys: a field is published only by being listed here.
_KEYS: dict[type, str] = {
    model.Host: "name system machine kernel distribution distribution_like "
    "distribution_version glibc container slurm wsl jetson is_root cpus "
    "memory_available shared_memory temporary_space cache_space "
    "memory_limit secure_boot interfaces",
    model.Slurm: "job_id gpus_granted",
    model.Space: "folder free total device",
    model.Hardware: "nvml driver gpus pci_cards libcuda kernel_module modules device_nodes "
    "nvswitch assumed forbidden_gpus",
    model.Driver: "version cuda",
    model.Gpu: "index name capability uuid memory_total memory_used utilization mig "
    "processes problem exclusive uncorrected_errors",
    model.GpuProcess: "pid name memory",
    model.MigSlice: "name uuid memory_total",
    model.PciCard: "address device_id architecture capability",
    model.Target: "python prefix version free_threaded kind manager manifest "
    "site_packages has_pip externally_managed writable python_headers "
    "chosen_because import_path install_folder base_prefix problem",
    model.Torch: "version variant cuda folder archs ptx cxx11_abi local",
    model.FrameworkBuild: "name package version device cuda libraries",
    model.Companion: "name version variant",
    model.Extension: "module path package links_torch cuda_major",
    model.Toolkit: "root version nvcc found_by missing mixed links_cudart include_folders wraps",
    model.Compiler: "family version cc cxx",
}


def machine_record(snapshot: Snapshot) -> dict[str, Any]:
    """A fact is its value, {"absent": reason} or {"unknown": reason}."""
    packages = sorted(snapshot.packages.items())
    return {
        "format": RECORD_FORMAT,
        "probed": snapshot.probed,
        "host": _plain(snapshot.host),
        "hardware": _plain(snapshot.hardware),
        "python": _plain(snapshot.target),
        "torch": _plain(snapshot.torch),
        "frameworks": _plain(snapshot.frameworks),
        "companions": _plain(snapshot.companions),
        "extensions": _plain(snapshot.extensions),
        "packages": {name: str(package.version) for name, package in packages},
        "damaged_packages": {name: each.problem for name, each in packages if each.problem},
        "toolkits": _plain(snapshot.toolkits),
        "build_toolkit": _plain(snapshot.build_toolkit),
        "compilers": _plain(snapshot.compilers),
        "host_compiler": _plain(snapshot.host_compiler),
        "cxx_compiler": _plain(snapshot.cxx_compiler),
        "tools": _plain(snapshot.tools),
        "variables": {name: redact(value) for name, value in snapshot.variables.items()},
    }


def _plain(value: object) -> object:
    match value:
        case Absent(reason):
            return {"absent": reason}
        case Unknown(reason):
            return {"unknown": reason}
        case Enum():
            return value.value
        case None | bool() | int() | str():
            return value
        case tuple():
            return [_plain(item) for item in value]
        case Mapping():
            return {name: _plain(item) for name, item in value.items()}
        case _ if keys := _KEYS.get(type(value)):
            return {key: _plain(getattr(value, key)) for key in keys.split()}
        case _:
            return str(value)  # a path or a version
