"""The GPUs with their live memory, use and processes."""

import os
from asyncio import to_thread
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from textual import work

from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import Driver, Gpu, GpuProcess, Hardware
from cudafix.core.model.units import human_size
from cudafix.tui.app.drawing import phrases
from cudafix.tui.app.drawing.pane import TextPane
from cudafix.tui.app.drawing.rows import Row
from cudafix.tui.app.drawing.text import (
    BAD,
    GOOD,
    INFO,
    MUTED,
    STRONG,
    WARN,
    Part,
    joined,
    strong,
    text,
)
from cudafix.tui.app.state import State

_REFRESH_SECONDS = 2
_GIB = 1 << 30
_METER_WIDTH = 12
_NEARLY_FULL, _FILLING = 0.9, 0.7


class GpusPane(TextPane):
    def __init__(self) -> None:
        about = (
            "What the driver reports now: each GPU's memory, how busy it is, and who uses it. "
            "Identical GPUs share a heading, and sm_NN is the architecture that code must be "
            "compiled for."
        )
        super().__init__("GPUs", about)
        self._probed: Hardware | None = None
        self._live = False
        self._asking = False

    def on_mount(self) -> None:
        self.set_interval(_REFRESH_SECONDS, self._poll)

    def draw(self, state: State) -> None:
        hardware = state.snapshot.hardware if state.snapshot else None
        if hardware and hardware != self._probed:
            self._probed = hardware
            self._live = bool(hardware.gpus) and not hardware.assumed
            self._draw_hardware(hardware)

    def _poll(self) -> None:
        if self._live and not self._asking and self.is_on_screen and self.screen.is_active:
            self._asking = True
            self._ask_driver()

    @work
    async def _ask_driver(self) -> None:
        from cudafix.core.machine.hardware import probe_hardware

        hardware = await to_thread(probe_hardware, os.environ)
        self._asking = False
        self._live = bool(hardware.gpus)
        self._draw_hardware(hardware)

    def _draw_hardware(self, hardware: Hardware) -> None:
        driver = known(hardware.driver)
        source = ("live", GOOD) if self._live else ("assumed" if hardware.assumed else "", WARN)
        self.head("GPUs", joined((f"driver {driver.version}" if driver else "", MUTED), source))
        self.show(gpu_rows(hardware))


def gpu_rows(hardware: Hardware) -> Iterator[Row]:
    for (name, capability), same in groupby(hardware.gpus, lambda g: (g.name, known(g.capability))):
        gpus = list(same)
        count = f"{len(gpus)}× " if gpus[1:] else ""
        yield Row(joined((count + name, STRONG), (f"sm_{capability}" if capability else "", MUTED)))
        for gpu in gpus:
            yield from _one_gpu(gpu)
        yield from _mig_rows(gpus)
    if not hardware.gpus:
        yield from _no_gpu_rows(hardware)


def _one_gpu(gpu: Gpu) -> Iterator[Row]:
    lead = (f"{gpu.index:>2} ", INFO)
    used, total, busy = known(gpu.memory_used), known(gpu.memory_total), known(gpu.utilization)
    if used is not None and total:
        share = used / total
        tone = BAD if share > _NEARLY_FULL else WARN if share > _FILLING else GOOD
        figures = text(
            lead,
            phrases.meter(share, _METER_WIDTH, tone),
            f" {used / _GIB:5.1f}",
            (f"/{total / _GIB:.0f} GiB ", MUTED),
            " " * 10 if busy is None else text(f"{busy:3}%", (" busy ", MUTED)),
            " ",
        )
        yield Row(_processes(gpu), lead=figures, max_lines=1)
    if gpu.problem:
        yield Row((f"✗ {gpu.problem}", strong(BAD)), lead=lead)


def _processes(gpu: Gpu) -> Part:
    largest_first = sorted(gpu.processes, key=lambda process: -(known(process.memory) or 0))
    return joined(*map(_process, largest_first), separator=", ")


def _process(process: GpuProcess) -> Part:
    memory = known(process.memory)
    used = f" ({human_size(memory)})" if memory else ""
    return text(f"{os.path.basename(process.name) or 'pid'} {process.pid}", (used, MUTED))


def _mig_rows(gpus: Sequence[Gpu]) -> Iterator[Row]:
    layouts: dict[str, list[str]] = {}
    for gpu in gpus:
        if slices := known(gpu.mig):
            names = Counter(piece.name.rpartition("MIG ")[2] for piece in slices)
            layout = ", ".join(f"{count}× {name}" for name, count in names.items())
            layouts.setdefault(layout, []).append(str(gpu.index))
    for layout, indexes in layouts.items():
        yield Row(layout, lead=(f"   MIG on {','.join(indexes)}: ", MUTED))


def _no_gpu_rows(hardware: Hardware) -> Iterator[Row]:
    driver = hardware.driver
    reason = "the driver lists none" if isinstance(driver, Driver) else phrases.why_missing(driver)
    tone = BAD if hardware.pci_cards else MUTED
    yield Row(text(("No usable GPU: ", STRONG), (reason, tone)))
    for card in hardware.pci_cards:
        kind = card.architecture or f"device {card.device_id:04x}"
        yield Row(f"NVIDIA {kind} on the PCI bus at {card.address}", lead="   ")
