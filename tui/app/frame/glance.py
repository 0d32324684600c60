"""The machine in one line: its GPUs, driver and torch."""

from textual.content import Content

from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import NvmlState, Snapshot
from cudafix.tui.app.drawing import phrases
from cudafix.tui.app.drawing.text import WARN, joined


def glance(snapshot: Snapshot) -> Content:
    driver, torch = known(snapshot.hardware.driver), known(snapshot.torch)
    return joined(
        ("" if snapshot.probed else "from the log", WARN),
        _gpus(snapshot),
        f"driver {driver.version.split('.')[0]} (CUDA {driver.cuda})" if driver else "",
        f"torch {torch.version}+{torch.variant}".rstrip("+") if torch else "",
    )


def _gpus(snapshot: Snapshot) -> str:
    hardware = snapshot.hardware
    if hardware.gpus:
        names = {gpu.name.removeprefix("NVIDIA ").removeprefix("GeForce ") for gpu in hardware.gpus}
        name = names.pop() if len(names) == 1 else "mixed GPUs"
        return f"{len(hardware.gpus)}× {name}" if hardware.gpus[1:] else name
    if hardware.pci_cards:
        return f"{phrases.counted(len(hardware.pci_cards), 'GPU')} with no working driver"
    if hardware.nvml in (NvmlState.WORKING, NvmlState.LIBRARY_MISSING):
        return "no GPU"
    return "GPU unknown"
