"""Programs other than torch get all of their CUDA libraries at once, for their own CUDA."""

import pytest
from lab.libraries import build_library, needs_gcc
from lab.machines import machine, situation
from lab.small_stack import SmallStack

from cudafix.core.frameworks.registry import with_frameworks
from cudafix.core.model.plan import Decline, Extent
from cudafix.fixes.libraries import cuda_libraries

MISSING = "cuda-library-missing"
pytestmark = needs_gcc


@pytest.fixture
def plain(tmp_path):
    return SmallStack.empty(tmp_path / "plain")


def add_package(stack, name, *, links=(), quotes=()):
    elsewhere = stack.prefix.parent / "built-against"
    linked = [build_library(elsewhere / soname) for soname in links]
    binary = build_library(stack.site / name.partition("-")[0] / "libgpu.so", links=linked)
    with binary.open("ab") as file:
        file.write(b"".join(f"\0{soname}\0".encode() for soname in quotes))
    stack.record(name, "1.0", [binary])
    return binary


def downloads(plan):
    return {word for word in plan.steps[0].argv if word.startswith("nvidia-")}


def test_everything_that_it_links_to_is_downloaded_in_one_step(plain):
    links = ["libcudnn.so.9", "libcublasLt.so.12", "libcufft.so.11", "libnvinfer.so.10"]
    add_package(plain, "onnxruntime-gpu", links=links)
    add_package(plain, "another", quotes=["libcublas.so.12"])
    (plan,) = cuda_libraries.plan(plain.situation(MISSING, library="libcublasLt.so.12"))
    assert downloads(plan) == {
        "nvidia-cudnn-cu12==9.*",
        "nvidia-cublas-cu12==12.*",
        "nvidia-cufft-cu12",
        "nvidia-cuda-nvrtc-cu12==12.*",
    }


def test_names_that_it_opens_as_it_runs_tell_its_cuda(plain):
    add_package(plain, "ctranslate2", quotes=["libcublas.so.11", "libcudnn.so.8"])
    (plan,) = cuda_libraries.plan(plain.situation(MISSING, library="libcudnn_ops_infer.so.8"))
    assert {"nvidia-cudnn-cu11==8.*", "nvidia-cublas-cu11==11.*"} <= downloads(plan)


def test_a_framework_that_names_no_library_gets_those_in_its_table(plain):
    plain.record("tensorflow", "2.18.0", [])
    given = plain.situation(MISSING, with_frameworks(plain.snapshot()), package="tensorflow")
    (plan,) = cuda_libraries.plan(given)
    assert {"nvidia-cudnn-cu12==9.*", "nvidia-cusolver-cu12"} <= downloads(plan)


def test_the_named_one_of_two_packages_decides(plain):
    add_package(plain, "aaa", links=["libcudnn.so.9", "libcudart.so.12"])
    add_package(plain, "jax-cuda13-plugin", links=["libcudnn.so.9", "libcudart.so.13"])
    (plan,) = cuda_libraries.plan(plain.situation(MISSING, library="libcudnn.so.9", package="jax"))
    assert "nvidia-cudnn-cu13==9.*" in downloads(plan)


def test_torch_never_gets_a_second_cudnn_beside_its_own(stack):
    add_package(stack, "onnxruntime-gpu", links=["libcudnn.so.9", "libcublas.so.11"])
    (plan,) = cuda_libraries.plan(stack.situation(MISSING, library="libcublas.so.11"))
    assert downloads(plan) == {"nvidia-cublas-cu11==11.*"}
    assert str(stack.site / "nvidia/cudnn/lib") in [edit.value for edit in plan.steps[-1].edits]
    assert plan.extent is Extent.TORCH


def test_the_environments_own_wheels_serve_with_no_download(stack):
    binary = add_package(stack, "onnxruntime-gpu", links=["libcudnn.so.9", "libcusparse.so.12"])
    (plan,) = cuda_libraries.plan(stack.situation(MISSING, library="libcudnn.so.9"))
    stack.apply(plan)
    assert stack.error(f"ctypes.CDLL({str(binary)!r})") == stack.error() == ""


@pytest.mark.parametrize(("details", "major"), [({"needed": "13.0"}, 13), ({}, 12)])
def test_cudnn_is_for_the_cuda_that_the_log_states(details, major):
    given = situation(MISSING, machine(torch=None), library="libcudnn.so.9", **details)
    (plan,) = cuda_libraries.plan(given)
    assert f"nvidia-cudnn-cu{major}==9.*" in downloads(plan)


def test_libraries_that_the_driver_cannot_run_are_not_downloaded():
    snapshot = machine(torch=None, driver=("535.54", "12.2"))
    declined = cuda_libraries.plan(situation(MISSING, snapshot, library="libcublas.so.13"))
    assert isinstance(declined, Decline) and "driver" in declined.reason
