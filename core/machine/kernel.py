"""What the kernel shows of NVIDIA hardware, with or without a working driver."""

import re
from pathlib import Path

from cudafix.core import data
from cudafix.core.model.fact import Absent, Fact, Unknown
from cudafix.core.model.snapshot import Hardware, PciCard
from cudafix.core.system.reading import names_in, read_text

_NVIDIA = "0x10de"
_GPU_CLASSES = ("0x0300", "0x0302")  # a card's audio and USB functions are NVIDIA's too
_NVSWITCH_CLASS = "0x0680"
_MODULES = ("nouveau", "nvidia", "nvidia_uvm", "vfio_pci")


def read_kernel_view(root: Path) -> Hardware:
    bus = root / "sys/bus/pci/devices"
    classes = {
        bus / address: read_text(bus / address / "class")
        for address in names_in(bus)
        if read_text(f"{bus}/{address}/vendor").strip() == _NVIDIA
    }
    loaded = names_in(root / "sys/module")
    return Hardware(
        pci_cards=tuple(
            _card(device) for device, kind in classes.items() if kind.startswith(_GPU_CLASSES)
        ),
        kernel_module=_module_version(root),
        modules=tuple(name for name in _MODULES if name in loaded),
        device_nodes=tuple(name for name in names_in(root / "dev") if name.startswith("nvidia")),
        nvswitch=any(kind.startswith(_NVSWITCH_CLASS) for kind in classes.values()),
    )


def _card(device: Path) -> PciCard:
    stated = re.match(r"0x[0-9a-f]{4}", read_text(device / "device"))
    device_id = int(stated[0], 16) if stated else 0
    capability = data.capability_of_pci_id(device_id)
    if capability is None:
        return PciCard(device.name, device_id, "", Unknown(f"PCI id {device_id:04x} is not listed"))
    generation = data.generation(capability)
    return PciCard(
        device.name, device_id, generation.architecture if generation else "", capability
    )


def _module_version(root: Path) -> Fact[str]:
    """sysfs first: reading the driver's own files in /proc can block on a wedged driver."""
    version = read_text(root / "sys/module/nvidia/version").strip()
    return version or Absent("the nvidia kernel module is not loaded")
