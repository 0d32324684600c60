"""Shared libraries that are missing, hidden by another copy, overwritten or too old."""

import os
import shutil
import subprocess
import sys
import sysconfig

from lab.environments import Environment, base, clone

from repairs.harness import CannotStage, Staged, fault

IMPORT_TORCH = "python -c 'import torch'"
IMPORT_NATIVE = "python -c 'import torch, native'"
OLD_NVJITLINK = "nvidia-nvjitlink-cu12==12.1.105"
NEEDS_GLIBCXX_3_4_31 = "_ZNSt6chrono8get_tzdbEv"
MODULE_SOURCE = """
#include <Python.h>
void {symbol}(void);
void *keep = {symbol};
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "native"}};
PyMODINIT_FUNC PyInit_native(void) {{ return PyModule_Create(&definition); }}
"""


def build_module(environment, symbol, *libraries):
    """Install a module `native` that takes `symbol` from one of the real `libraries`."""
    module = environment.site_packages / f"native{sysconfig.get_config_var('EXT_SUFFIX')}"
    command = ["gcc", "-shared", "-fPIC", "-o", module, f"-I{sysconfig.get_path('include')}"]
    command += ["-x", "c", "-", "-x", "none", "-Wl,--no-as-needed", *libraries]
    subprocess.run(command, input=MODULE_SOURCE.format(symbol=symbol), text=True, check=True)


def micromamba(action, prefix, *arguments):
    if not shutil.which("micromamba"):
        raise CannotStage("micromamba is not installed")
    channel = () if action == "remove" else ("--channel", "conda-forge")
    command = ["micromamba", action, "--yes", "--quiet", "--prefix", prefix, *channel, *arguments]
    unlisted = {**os.environ, "CONDA_REGISTER_ENVS": "false"}
    subprocess.run(command, env=unlisted, check=True, stdout=subprocess.DEVNULL)


def unpack(requirement, folder):
    base("bare").pip("install", "--no-deps", "--target", folder, requirement)
    return folder / "nvidia"


def pip_for(environment, *arguments):
    """For an environment that has no pip of its own."""
    base("bare").pip("--python", environment.python, *arguments)


def lend_wheels(environment, lender, *components):
    """Install some of a base's NVIDIA wheels by hard link."""
    source, site = base(lender).site_packages, environment.site_packages
    (site / "nvidia").mkdir(exist_ok=True)
    for name in components:
        subprocess.run(["cp", "-al", source / "nvidia" / name, site / "nvidia"], check=True)
        subprocess.run(["cp", "-al", *source.glob(f"nvidia_{name}_cu*"), site], check=True)


def build_for_newer_libstdcxx(environment, runtime):
    micromamba("create", runtime, "libstdcxx")
    libc10 = environment.site_packages / "torch/lib/libc10.so"
    build_module(environment, NEEDS_GLIBCXX_3_4_31, libc10, runtime / "lib/libstdc++.so.6")


def skip_if_libstdcxx_is_new():
    program = f"import ctypes; ctypes.CDLL('libstdc++.so.6').{NEEDS_GLIBCXX_3_4_31}"
    if subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0:
        raise CannotStage("this system's libstdc++ is already new")


def old_nvjitlink_path(folder):
    return {"LD_LIBRARY_PATH": str(unpack(OLD_NVJITLINK, folder / "old") / "nvjitlink/lib")}


@fault("import", in_ci=True)
def cudnn_not_on_path(folder):
    environment = clone("bare", folder / "venv")
    lend_wheels(environment, "cuda12", "cudnn", "cublas")
    program = "import ctypes; print(ctypes.CDLL('libcudnn.so.9').cudnnGetVersion())"
    (folder / "infer.py").write_text(program)
    yield Staged(environment, "python infer.py")


@fault("import", tool="uv", in_ci=True)
def cublas_in_another_environment(folder):
    environment = clone("bare", folder / "venv", tool="uv")
    other = clone("bare", folder / "other")
    lend_wheels(other, "cuda12", "cublas")
    cublas = other.site_packages / "nvidia/cublas/lib/libcublas.so.12"
    build_module(environment, "cublasCreate_v2", cublas)
    yield Staged(environment, "python -c 'import native'")


@fault("import", in_ci=True)
def cuda_11_runtime_nowhere(folder):
    environment = clone("bare", folder / "venv")
    wheel = unpack("nvidia-cuda-runtime-cu11", folder / "build")
    build_module(environment, "cudaMalloc", wheel / "cuda_runtime/lib/libcudart.so.11.0")
    shutil.rmtree(folder / "build")
    yield Staged(environment, "python -c 'import native'")


@fault("import", in_ci=True)
def old_nvjitlink_on_path(folder):
    environment = clone("cuda12", folder / "venv")
    yield Staged(environment, IMPORT_TORCH, variables=old_nvjitlink_path(folder))


@fault("import")
def old_cudnn_on_path(folder):
    environment = clone("cuda12", folder / "venv")
    old = unpack("nvidia-cudnn-cu12==9.0.0.312", folder / "old") / "cudnn/lib"
    command = "python -c 'import torch; torch.backends.cudnn.version()'"
    yield Staged(environment, command, variables={"LD_LIBRARY_PATH": str(old)})


@fault("import")
def nvjitlink_downgraded(folder):
    environment = clone("cuda12", folder / "venv")
    environment.pip("install", "--no-deps", OLD_NVJITLINK)
    yield Staged(environment, IMPORT_TORCH)


@fault("import", tool="uv", in_ci=True)
def nccl_overwritten(folder):
    environment = clone("cuda13", folder / "venv", tool="uv")
    pip_for(environment, "install", "--no-deps", "nvidia-nccl-cu12==2.21.5")
    yield Staged(environment, IMPORT_TORCH)


@fault("import")
def nccl_gutted(folder):
    environment = clone("cuda13", folder / "venv")
    environment.pip("install", "--no-deps", "nvidia-nccl-cu12==2.21.5")
    environment.pip("uninstall", "--yes", "nvidia-nccl-cu12")
    yield Staged(environment, IMPORT_TORCH)


@fault("import")
def cudnn_folder_moved_away(folder):
    environment = clone("cuda13", folder / "venv")
    (environment.site_packages / "nvidia/cudnn").rename(folder / "moved")  # torch finds ./cudnn
    yield Staged(environment, IMPORT_TORCH)


@fault("import")
def cuda_runtime_uninstalled(folder):
    environment = clone("cuda12", folder / "venv")
    environment.pip("uninstall", "--yes", "nvidia-cuda-runtime-cu12")
    yield Staged(environment, IMPORT_TORCH)


@fault("import", in_ci=True)
def libstdcxx_too_old(folder):
    skip_if_libstdcxx_is_new()
    environment = clone("cuda13", folder / "venv")
    build_for_newer_libstdcxx(environment, folder / "build")
    shutil.rmtree(folder / "build")
    yield Staged(environment, IMPORT_NATIVE)


@fault("import", tool="conda")
def libstdcxx_too_old_in_conda(folder):
    environment = clone("cuda12", folder / "env", tool="conda")
    micromamba("install", environment.prefix, "libstdcxx-ng=12")
    build_for_newer_libstdcxx(environment, folder / "build")
    shutil.rmtree(folder / "build")
    yield Staged(environment, IMPORT_NATIVE)


@fault("import", tool="conda", chained=True)
def gutted_then_shadowed_in_conda(folder):
    environment = clone("cuda12", folder / "env", tool="conda")
    (environment.site_packages / "nvidia/cuda_cupti/lib/libcupti.so.12").unlink()
    yield Staged(environment, IMPORT_TORCH, variables=old_nvjitlink_path(folder))


@fault("import", chained=True)
def gutted_shadowed_and_old_libstdcxx(folder):
    skip_if_libstdcxx_is_new()
    environment = clone("cuda12", folder / "venv")
    build_for_newer_libstdcxx(environment, folder / "conda-env")
    (environment.site_packages / "nvidia/cuda_runtime/lib/libcudart.so.12").unlink()
    yield Staged(environment, IMPORT_NATIVE, variables=old_nvjitlink_path(folder))


@fault("import", tool="conda")
def mkl_forced_to_another_release(folder):
    environment = Environment(folder / "env")
    micromamba("create", environment.prefix, "python=3.12", "pytorch=2.13.0=cpu_mkl*")
    micromamba("install", environment.prefix, "--no-deps", "mkl=2024")
    yield Staged(environment, IMPORT_TORCH)


@fault("import")
def torch_without_one_of_its_libraries(folder):
    environment = clone("cuda12", folder / "venv")
    (environment.site_packages / "torch/lib/libc10_cuda.so").unlink()
    yield Staged(environment, IMPORT_TORCH)


@fault("import", in_ci=True)
def system_library_nowhere(folder):
    environment = clone("bare", folder / "venv")
    (folder / "listen.py").write_text("import ctypes; ctypes.CDLL('libsndfile.so.1').sf_open")
    found = subprocess.run([environment.python, folder / "listen.py"], capture_output=True)
    if found.returncode == 0:
        raise CannotStage("this system has libsndfile")
    yield Staged(environment, "python listen.py")


@fault("import")
def numba_without_nvvm(folder):
    environment = clone("bare", folder / "venv")
    environment.pip("install", "numba")
    program = "from numba.cuda.cudadrv import nvvm; nvvm.NVVM().get_version(); nvvm.LibDevice()"
    (folder / "kernel.py").write_text(program)
    yield Staged(environment, "python kernel.py", variables={"CUDA_HOME": "/nonexistent"})
