"""A script that asks NVML about the GPUs. A broken driver can hang or crash whoever calls it.

It runs with nothing but the standard library and the folder named by its argument, which holds
pynvml. Each answer is one line, printed at once, so what came before a hang is not lost.
"""

import ctypes
import sys
import time
from collections.abc import Callable
from typing import Any

_STARTED = time.monotonic()


def say(kind: str, **values: object) -> None:
    print(ascii({"kind": kind, "after": time.monotonic() - _STARTED, **values}), flush=True)


def report_libcuda() -> None:
    """The real loader's choice. Loading the library does not start CUDA."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        say("libcuda", error=str(error))
        return
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = [line.split(maxsplit=5)[-1].strip() for line in maps if "/libcuda.so" in line]
    say("libcuda", **({"path": paths[0]} if paths else {"error": "it has another name"}))


class Nvml:
    def __init__(self) -> None:
        import pynvml  # type: ignore[import-untyped]

        self.binding = pynvml

    def query(self, function: str, *arguments: object, take: Callable[[Any], object] = str) -> Any:
        """Each field may fail alone. A failure is returned as a dictionary."""
        try:
            return take(getattr(self.binding, f"nvml{function}")(*arguments))
        except Exception as error:  # not every error of the binding is an NVMLError
            return {"error": str(error), "code": getattr(error, "value", None)}

    def report(self) -> None:
        if failed(started := self.query("Init")):
            say("failure", **started)
            return
        version = self.query("SystemGetDriverVersion")
        say("driver", version=version, cuda=self.query("SystemGetCudaDriverVersion", take=int))
        if failed(count := self.query("DeviceGetCount", take=int)):
            say("failure", **count)
            return
        say("count", count=count)
        for index in range(count):
            device = self.query("DeviceGetHandleByIndex", index, take=lambda handle: handle)
            say("gpu", index=index, **({"name": device} if failed(device) else self.gpu(device)))

    def gpu(self, device: object) -> dict[str, object]:
        uncorrected, volatile = 1, 0
        return {
            **self.identity(device),
            "capability": self.query("DeviceGetCudaComputeCapability", device, take=tuple),
            "utilization": self.query("DeviceGetUtilizationRates", device, take=lambda u: u.gpu),
            "compute_mode": self.query("DeviceGetComputeMode", device, take=int),
            "ecc": self.query("DeviceGetTotalEccErrors", device, uncorrected, volatile, take=int),
            "mig": self.slices(device),
            "processes": self.query(
                "DeviceGetComputeRunningProcesses",
                device,
                take=lambda processes: [(each.pid, each.usedGpuMemory) for each in processes],
            ),
        }

    def identity(self, device: object) -> dict[str, object]:
        return {
            "name": self.query("DeviceGetName", device),
            "uuid": self.query("DeviceGetUUID", device),
            "memory": self.query("DeviceGetMemoryInfo", device, take=lambda m: (m.total, m.used)),
        }

    def slices(self, device: object) -> object:
        enabled = self.query("DeviceGetMigMode", device, take=lambda modes: bool(modes[0]))
        if enabled is not True:
            return enabled
        if failed(most := self.query("DeviceGetMaxMigDeviceCount", device, take=int)):
            return most
        handles = [
            self.query("DeviceGetMigDeviceHandleByIndex", device, index, take=lambda found: found)
            for index in range(most)
        ]
        return [self.identity(handle) for handle in handles if not failed(handle)]


def failed(answer: object) -> bool:
    return isinstance(answer, dict)


def main() -> None:
    report_libcuda()
    try:  # the binding takes longer to import than everything else here
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError as error:
        not_found = 12  # NVML's own code for it
        say("failure", error=str(error), code=not_found if "No such file" in str(error) else None)
        return
    sys.path.append(sys.argv[1])
    Nvml().report()


if __name__ == "__main__":
    main()
