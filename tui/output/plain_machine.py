"""The machine and its stack in plain lines."""

from collections.abc import Iterator, Sequence

from cudafix.core.diagnosis.checks.chain import stack_chain
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Finding
from cudafix.core.model.snapshot import Gpu, Snapshot
from cudafix.core.model.units import human_size
from cudafix.tui.output.console import Console

_NAME_WIDTH = 11


def print_stack(console: Console, snapshot: Snapshot, findings: Sequence[Finding]) -> None:
    links = stack_chain(snapshot, findings)
    width = max(_NAME_WIDTH, *(len(link.name) + 1 for link in links))
    for link in links:
        text = link.value
        if link.broken:
            text += f"  <- needed: {link.expected}"
        elif link.detail and link.detail != link.value:
            text += f"  ({link.detail})"
        label = f"{'x' if link.broken else ' '} {link.name:<{width}}"
        console.prose(text, label, "bold red" if link.broken else "dim")
    console.line()


def print_inventory(console: Console, snapshot: Snapshot) -> None:
    """What the chain leaves out: each GPU, the toolkits and compilers that lose, the host."""
    for name, text in _inventory(snapshot):
        console.prose(text, f"  {name:<{_NAME_WIDTH}}", "dim")
    console.line()


def _inventory(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    yield "host", _host(snapshot)
    for gpu in snapshot.hardware.gpus:
        yield f"GPU {gpu.index}", _gpu(gpu)
    for card in () if snapshot.hardware.gpus else snapshot.hardware.pci_cards:
        yield "PCI card", f"{card.address} {card.architecture} (id {card.device_id:04x})"
    for toolkit in snapshot.toolkits:
        if toolkit != snapshot.build_toolkit:
            yield "also nvcc", f"{known(toolkit.version) or 'unknown'} in {toolkit.root}"
    for compiler in snapshot.compilers:
        if compiler != snapshot.host_compiler:
            version = known(compiler.version) or "unknown"
            yield f"also {compiler.family}", f"{version} at {compiler.cc or compiler.cxx}"
    for name, value in snapshot.variables.items():
        if name.startswith(("CUDA", "LD_", "TORCH_", "BNB_", "NVCC")) or name in ("CC", "CXX"):
            yield "variable", f"{name}={value}"


def _host(snapshot: Snapshot) -> str:
    host = snapshot.host
    glibc, slurm = known(host.glibc), known(host.slurm)
    parts = (
        host.name,
        f"{host.distribution} {host.distribution_version}".strip(),
        host.machine,
        f"glibc {glibc}" if glibc else "",
        f"in a {name} container" if (name := known(host.container)) else "",
        "WSL" if host.wsl else "",
        (f"Slurm job {slurm.job_id}" if slurm.job_id else "Slurm, outside a job") if slurm else "",
    )
    return ", ".join(filter(None, parts))


def _gpu(gpu: Gpu) -> str:
    total, used, slices = known(gpu.memory_total), known(gpu.memory_used), known(gpu.mig)
    parts = (
        gpu.name,
        f"{human_size(used or 0)} of {human_size(total)} in use" if total else "",
        f"MIG with {len(slices)} slices" if slices else "",
        "used by pid " + " ".join(str(p.pid) for p in gpu.processes) if gpu.processes else "",
        gpu.problem,
    )
    return ", ".join(filter(None, parts))
