import re

import pytest
from lab.nvml import gpu_variables
from machine.staging import needs_gcc, shared_library, write
from packaging.version import Version

from cudafix.core.machine import hardware
from cudafix.core.machine.hardware import probe_hardware
from cudafix.core.machine.kernel import read_kernel_view
from cudafix.core.model.fact import Absent, Unknown
from cudafix.core.model.snapshot import Driver, NvmlState
from cudafix.core.system.process import Captured, capture


@pytest.fixture
def ask(environ, tmp_path):
    return lambda seconds="120", **stub: probe_hardware(
        environ | gpu_variables(**stub) | {"CUDAFIX_PROBE_SECONDS": seconds}, tmp_path
    )


@needs_gcc
def test_gpus_and_driver(ask):
    found = ask(count=2, cc="12.0", driver="535.104.05", cuda="12.2", mem_mib=1024, procs=1)
    assert (found.nvml, found.driver) == (NvmlState.WORKING, Driver("535.104.05", Version("12.2")))
    assert [(gpu.index, gpu.capability, gpu.memory_total) for gpu in found.gpus] == [
        (0, 120, 1 << 30),
        (1, 120, 1 << 30),
    ]
    assert [process.memory for process in found.gpus[0].processes] == [1 << 30]
    assert found.gpus[0].mig == Absent("not supported")


@needs_gcc
def test_a_gpu_that_this_user_may_not_open_is_left_out(ask):
    found = ask(count=3, forbidden=2)
    assert [(gpu.index, gpu.problem) for gpu in found.gpus] == [(2, "")]
    assert (found.nvml, found.forbidden_gpus) == (NvmlState.WORKING, 2)
    assert ask(count=2, forbidden=2).nvml is NvmlState.NO_PERMISSION


@needs_gcc
def test_each_field_may_fail_alone(ask):
    (gpu,) = ask(mem_error=3, mig=2, mode=3, ecc=4, util=97).gpus
    assert (gpu.capability, gpu.memory_total) == (90, Absent("not supported"))
    assert gpu.utilization == 97
    assert (len(gpu.mig), gpu.exclusive, gpu.uncorrected_errors, gpu.problem) == (2, True, 4, "")


@needs_gcc
@pytest.mark.parametrize(
    "code, state, driver",
    [
        (9, NvmlState.DRIVER_NOT_LOADED, Absent),
        (18, NvmlState.VERSION_MISMATCH, Unknown),
        (4, NvmlState.NO_PERMISSION, Unknown),
        (999, NvmlState.FAILED, Unknown),
    ],
)
def test_nvmls_errors_are_told_apart(code, state, driver, ask):
    found = ask(init_error=code)
    assert (found.nvml, type(found.driver), found.gpus) == (state, driver, ())
    assert found.driver.reason


@needs_gcc
def test_a_lost_gpu_leaves_the_others(ask):
    found = ask(count=3, lost=1)
    assert [gpu.problem for gpu in found.gpus] == ["", "GPU is lost", ""]
    assert found.capabilities == (90,)


@needs_gcc
def test_a_hang_is_a_fact(ask):
    found = ask(seconds="1", hang="init")
    assert (found.nvml, found.driver) == (NvmlState.HUNG, Unknown("NVML did not answer within 1 s"))


@pytest.mark.parametrize(
    "after, state, blamed", [(0.1, NvmlState.HUNG, True), (100, NvmlState.WORKING, False)]
)
@needs_gcc
def test_a_gpu_is_not_blamed_for_time_that_others_took(after, state, blamed, ask, monkeypatch):
    def cut_short(*arguments):
        lines = re.sub(r"'after': [\d.e-]+", f"'after': {after}", capture(*arguments).stdout)
        return Captured(None, "".join(lines.splitlines(keepends=True)[:-2]), timed_out=True)

    monkeypatch.setattr(hardware, "capture", cut_short)
    found = ask(count=3)
    assert (found.nvml, [bool(gpu.problem) for gpu in found.gpus]) == (
        state,
        [False, blamed, False],
    )


@needs_gcc
def test_what_was_answered_before_a_crash_is_kept(ask):
    found = ask(count=3, crash=1)
    assert (found.nvml, found.driver.version) == (NvmlState.FAILED, "580.95.05")
    assert found.gpus[0].capability == 90
    assert ["signal 9" in gpu.problem for gpu in found.gpus] == [False, True, False]


@needs_gcc
def test_libcuda_is_the_loaders_own_choice(tmp_path, environ):
    library = shared_library(tmp_path / "com pat/libcuda.so.550.1")
    library.with_name("libcuda.so.1").symlink_to(library.name)
    write(library.with_name("libnvidia-ml.so.1"), "not a library" * 9)
    found = probe_hardware(environ | {"LD_LIBRARY_PATH": str(library.parent)}, tmp_path)
    assert (found.libcuda, found.nvml) == (library, NvmlState.FAILED)
    assert "libnvidia-ml.so.1" in found.driver.reason


def test_cards_are_seen_with_no_driver(tmp_path):
    devices = {
        "01:00.0": ("0x10de", "0x030000", "0x1b06"),
        "01:00.1": ("0x10de", "0x040300", "0x10ef"),
        "02:00.0": ("0x10de", "0x030200", "0xfff0"),
        "03:00.0": ("0x10de", "0x068000", "0x22a3"),
        "04:00.0": ("0x1002", "0x030000", "0x1b06"),
    }
    for address, values in devices.items():
        for name, value in zip(("vendor", "class", "device"), values, strict=True):
            write(tmp_path / "sys/bus/pci/devices" / address / name, value + "\n")
    write(tmp_path / "sys/module/nouveau/refcnt")
    found = read_kernel_view(tmp_path)
    assert [card.architecture for card in found.pci_cards] == ["Pascal", ""]
    assert (found.capabilities, found.modules, found.nvswitch) == ((61,), ("nouveau",), True)
    assert isinstance(found.kernel_module, Absent)
