"""The operating system, and what it runs inside: a container, WSL or a Slurm job."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from cudafix.core.machine import resources
from cudafix.core.model.errors import CudafixError
from cudafix.core.model.fact import Absent, Fact, Unknown
from cudafix.core.model.snapshot import Host, Slurm, Space
from cudafix.core.system.folders import cache_folder
from cudafix.core.system.reading import (
    find_program,
    names_in,
    parse_version,
    read_bytes,
    read_settings,
    read_text,
)

_SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_GRANTS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")


def probe_host(environ: Mapping[str, str], root: Path = Path("/")) -> Host:
    uname = os.uname()
    release = read_settings(root / "etc/os-release") or read_settings(root / "usr/lib/os-release")
    kernel = read_text(root / "proc/sys/kernel/osrelease").strip() or uname.release
    available, limit = resources.memory(root)
    return Host(
        name=environ.get("SLURMD_NODENAME") or uname.nodename,
        system=uname.sysname,
        machine=uname.machine,
        kernel=kernel,
        distribution=release.get("ID", ""),
        distribution_like=tuple(release.get("ID_LIKE", "").split()),
        distribution_version=release.get("VERSION_ID", ""),
        glibc=_glibc(),
        container=_container(environ, root),
        slurm=_slurm(environ),
        wsl="microsoft" in kernel.lower() or os.path.exists(root / "dev/dxg"),
        jetson=os.path.exists(root / "etc/nv_tegra_release"),
        is_root=os.geteuid() == 0,
        cpus=resources.cpus(root),
        memory_available=available,
        memory_limit=limit,
        shared_memory=resources.space(root / "dev/shm"),
        temporary_space=resources.space(_temporary_folder(environ)),
        cache_space=_cache_space(),
        secure_boot=read_bytes(root / _SECURE_BOOT).endswith(b"\1"),
        interfaces=_interfaces(root / "sys/class/net"),
    )


def _glibc() -> Fact[Version]:
    with suppress(OSError, ValueError):
        if version := parse_version((os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]):
            return version
    return Absent("this system's C library is not glibc")


def _container(environ: Mapping[str, str], root: Path) -> Fact[str]:
    signs = {
        "kubernetes": "KUBERNETES_SERVICE_HOST" in environ,
        "apptainer": "APPTAINER_CONTAINER" in environ or "SINGULARITY_CONTAINER" in environ,
        "enroot": "ENROOT_PID" in environ,
        "podman": os.path.exists(root / "run/.containerenv"),
        "docker": os.path.exists(root / ".dockerenv"),
    }
    declared = (
        environ.get("container")
        or read_text(root / "run/host/container-manager").strip()
        or read_text(root / "run/systemd/container").strip()
    )
    kind = next((name for name, seen in signs.items() if seen), declared)
    # systemd counts WSL as a container, but nothing there is started with a GPU option.
    return kind if kind and kind != "wsl" else Absent("not in a container")


def _slurm(environ: Mapping[str, str]) -> Fact[Slurm]:
    if job := environ.get("SLURM_JOB_ID"):
        has_devices = any(environ.get(name) for name in _GRANTS[:2])
        return Slurm(job, gpus_granted=has_devices or environ.get(_GRANTS[2], "0") != "0")
    return Slurm() if find_program("sbatch", environ) else Absent("no Slurm")


def _temporary_folder(environ: Mapping[str, str]) -> Path:
    chosen = (environ.get(name, "") for name in ("TMPDIR", "TEMP", "TMP"))
    return Path(next(filter(os.path.isdir, chosen), "/tmp"))


def _cache_space() -> Fact[Space]:
    try:
        return resources.space(cache_folder())
    except (CudafixError, OSError) as error:
        return Unknown(str(error))


def _interfaces(folder: Path) -> tuple[str, ...]:
    return tuple(
        name
        for name in names_in(folder)
        if os.path.exists(folder / name / "device")
        and read_text(folder / name / "operstate").strip() == "up"
    )
