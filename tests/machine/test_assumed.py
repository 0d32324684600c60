import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab.machines import machine
from packaging.version import Version

from cudafix.core.diagnosis.checks.chain import stack_chain
from cudafix.core.machine.assumed import assume_hardware, snapshot_from_log
from cudafix.core.model.errors import BadInput
from cudafix.core.model.fact import Unknown
from cudafix.core.model.finding import Finding, LoggedStack
from cudafix.core.model.snapshot import Driver


def test_a_logs_versions_make_a_snapshot():
    stack = LoggedStack(
        python="3.10",
        torch="2.5.1",
        torch_cuda="12.4",
        driver_cuda="11.4",
        gpu_name="NVIDIA GeForce GTX 1080 Ti",
        compiler="gcc 13.2.0",
        packages={"Flash_Attn": "2.8.3+anything", "evil": "1", "torchvision": "0.20.1+cpu"},
    )
    snapshot = snapshot_from_log(stack)
    assert not snapshot.probed
    assert (snapshot.torch.variant, snapshot.hardware.capabilities) == ("cu124", (61,))
    assert snapshot.hardware.driver == Driver("470", Version("11.4"))
    assert snapshot.host_compiler.version.major == 13
    versions = {name: str(package.version) for name, package in snapshot.packages.items()}
    assert versions == {"torch": "2.5.1", "flash-attn": "2.8.3", "torchvision": "0.20.1+cpu"}


def test_an_unstated_build_is_not_taken_for_a_cpu_one():
    torch = snapshot_from_log(LoggedStack(torch="2.5.1")).torch
    assert torch.variant == "" and isinstance(torch.cuda, Unknown)


@given(st.sampled_from(["", "1.0+", "12.4 ", "535."]), st.text(max_size=5))
def test_a_logs_words_stay_out_of_the_snapshot(start, noise):
    text = f"{start}evil{noise}"
    fields = (
        "system machine python torch torch_cuda nvcc driver driver_cuda gpu_capability compiler"
    )
    stack = LoggedStack(**dict.fromkeys(fields.split(), text), packages={text: "1", "numpy": text})
    assert "evil" not in repr(snapshot_from_log(stack))


@pytest.mark.parametrize(
    "gpu, capabilities",
    [("H100", (90,)), ("8.6", (86,)), ("sm_120", (120,)), ("a100, rtx 4090", (80, 89))],
)
def test_naming_the_gpu_to_plan_for(gpu, capabilities):
    hardware = assume_hardware(machine(gpu=None, driver=None), gpu, "").hardware
    assert hardware.capabilities == capabilities
    assert hardware.assumed and isinstance(hardware.driver, Unknown)


def test_naming_the_driver_keeps_the_gpus():
    hardware = assume_hardware(machine(), "", "535.104.05").hardware
    assert (hardware.driver.cuda, hardware.capabilities) == (Version("12.2"), (90,))


@pytest.mark.parametrize("gpu, driver", [("Radeon", ""), ("1.0", ""), ("", "12.2"), ("", "new")])
def test_unknown_hardware_is_bad_input(gpu, driver):
    with pytest.raises(BadInput):
        assume_hardware(machine(), gpu, driver)


def test_the_chain_marks_the_broken_link_with_both_values():
    snapshot = machine(driver=("535.104.05", "12.2"))
    findings = [Finding("driver-too-old", ""), Finding("nvcc-missing", "", resolved=True)]
    chain = stack_chain(snapshot, findings)
    assert [
        link.name for link in chain
    ] == "GPU driver toolkit compiler Python torch extensions".split()
    assert [(link.value, link.expected) for link in chain if link.broken] == [
        ("535.104.05 (CUDA 12.2)", "580 or later, for CUDA 13.0")
    ]


def test_the_chain_tells_absent_from_unknown():
    absent = stack_chain(machine(gpu=None, driver=None, torch=None, nvcc=None, gcc=None))
    assert {link.value for link in absent} == {"none", "3.11.7"}
    assert {link.value for link in stack_chain(snapshot_from_log(LoggedStack()))} == {"unknown"}
