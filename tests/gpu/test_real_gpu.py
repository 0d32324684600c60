"""What only a real GPU can show. Run by .ci/gpu, and skipped otherwise."""

import os
import subprocess
from pathlib import Path

import pytest
from lab.environments import Environment
from lab.libraries import build_library
from lab.user import CUDAFIX, cudafix_json

PYTHON = os.environ.get("CUDAFIX_GPU_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="needs a GPU: run .ci/gpu")

COMPUTE = "python -c 'import torch; assert torch.ones(2, device=\"cuda\").sum().item() == 2'"
KERNEL = """\
#include <Python.h>
#include <c10/core/Device.h>
#include <cuda_runtime.h>
__global__ void nothing() {}
static PyObject* launch(PyObject*, PyObject*) {
  nothing<<<1, 1>>>();
  if (cudaError_t error = cudaGetLastError())
    return PyErr_Format(PyExc_RuntimeError, "CUDA error: %s", cudaGetErrorString(error));
  return PyUnicode_FromString(c10::Device("cuda").str().c_str());
}
static PyMethodDef methods[] = {{"launch", launch, METH_NOARGS, ""}, {nullptr}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "launcher_cuda", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_launcher_cuda() { return PyModule_Create(&module); }
"""
SETUP = """\
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="launcher", version="1", py_modules=["launcher"], cmdclass={"build_ext": BuildExtension},
      ext_modules=[CUDAExtension("launcher_cuda", ["kernel.cu"])])
"""
WRAPPER = "import torch, launcher_cuda\ndef run():\n    launcher_cuda.launch()\n"


def output_of(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def environment(tmp_path):
    """A throwaway venv that sees the given Python's packages, so that no repair reaches those."""
    subprocess.run([PYTHON, "-m", "venv", tmp_path / "env"], check=True)
    made = Environment(tmp_path / "env")
    where = "import os, torch; print(os.path.dirname(os.path.dirname(torch.__file__)))"
    (made.site_packages / "given.pth").write_text(output_of(PYTHON, "-B", "-c", where))
    return made


def assert_repaired(environment, command, **variables):
    def run(script):
        shell = {"PIP_NO_INDEX": "1", "PYTHONDONTWRITEBYTECODE": "1", **variables}
        return environment.new_shell(script, cwd=environment.prefix.parent, variables=shell)

    assert run(command).returncode != 0, "the staged fault does not fail"
    repair = run(f"{CUDAFIX} --yes --plain -- {command}")
    assert repair.returncode == 0, repair.stdout + repair.stderr
    assert run(command).returncode == 0
    assert run(f"{CUDAFIX} undo --yes").returncode == 0
    assert run(command).returncode != 0


def test_the_probe_agrees_with_nvidia_smi():
    query = "--query-gpu=uuid,name,compute_cap,memory.total,driver_version"
    listed = output_of("nvidia-smi", query, "--format=csv,noheader,nounits")
    hardware = cudafix_json("check", "--python", PYTHON)[1]["machine"]["hardware"]
    seen = [
        f"{gpu['uuid']}, {gpu['name']}, {gpu['capability'] / 10}, {gpu['memory_total'] >> 20}, "
        + hardware["driver"]["version"]
        for gpu in hardware["gpus"]
    ]
    assert seen == listed.splitlines()


def test_kernels_run_in_the_deep_check():
    _, report = cudafix_json("check", "--deep", "--python", PYTHON)
    _, shallow = cudafix_json("check", "--python", PYTHON)
    assert isinstance(report["machine"]["hardware"]["libcuda"], str), "no kernel was tried"
    assert [f["title"] for f in report["findings"]] == [f["title"] for f in shallow["findings"]]


@pytest.mark.skipif("SLURM_JOB_ID" in os.environ, reason="a scheduler's choice is left alone")
def test_a_hidden_gpu(environment):
    assert_repaired(environment, COMPUTE, CUDA_VISIBLE_DEVICES="cuda:0")


def test_a_stub_libcuda_on_the_path(environment, tmp_path):
    stub = build_library(tmp_path / "stubs/libcuda.so")
    stub.with_name("libcuda.so.1").symlink_to(stub)
    path = os.pathsep.join(filter(None, [str(stub.parent), os.environ.get("LD_LIBRARY_PATH")]))
    assert_repaired(environment, COMPUTE, LD_LIBRARY_PATH=path)


def test_an_extension_built_for_another_architecture(environment, tmp_path):
    machine = cudafix_json("check", "--python", PYTHON)[1]["machine"]
    if not isinstance(machine["build_toolkit"].get("nvcc"), str):
        pytest.skip("there is no nvcc")
    other = "7.5" if machine["hardware"]["gpus"][0]["capability"] // 10 == 8 else "8.0"
    project = Path(tmp_path, "project")
    project.mkdir()
    for name, text in {"kernel.cu": KERNEL, "setup.py": SETUP, "launcher.py": WRAPPER}.items():
        (project / name).write_text(text)
    install = ("install", "--no-index", "--no-build-isolation", "--no-deps", project)
    environment.pip(*install, TORCH_CUDA_ARCH_LIST=other, PYTHONDONTWRITEBYTECODE="1")
    assert_repaired(environment, "python -c 'import launcher; launcher.run()'")
