"""Frameworks other than torch, staged with their real wheels and a stand-in GPU."""

from lab.environments import clone
from lab.nvml import gpu_variables
from lab.user import CUDAFIX

from repairs.harness import Staged, fault

OLD_DRIVER = {"driver": "535.104.05", "cuda": "12.2"}
USES_CUDA = 'import onnxruntime as o; assert "CUDAExecutionProvider" in o.get_available_providers()'


def with_wheels(folder, base, *installs):
    environment = clone(base, folder / "env")
    for install in installs:
        environment.pip("install", "--no-compile", *install.split())
    return environment


def found_by_check(environment, program, **gpu):
    """With no GPU no command fails, so cudafix is given none, and `check` must be clean after."""
    proof = f"{CUDAFIX} check --plain && python -B -c '{program}'"
    return Staged(environment, "", proof, gpu_variables(**gpu))


@fault("import")
def jaxlib_newer_than_jax(folder):
    environment = with_wheels(folder, "bare", "jax==0.6.2", "--no-deps jaxlib==0.7.2")
    yield Staged(environment, "python -c 'import jax.numpy'")


@fault("import")
def jax_for_the_cpu_beside_a_cuda_torch(folder):
    environment = with_wheels(folder, "cuda13", "jax==0.8.0")
    yield found_by_check(environment, "import torch, jax_cuda13_plugin._versions")


@fault("import")
def onnxruntime_over_its_gpu_build(folder):
    builds = ("onnxruntime-gpu==1.22.0", "--no-deps onnxruntime==1.22.0")
    yield found_by_check(with_wheels(folder, "cuda12", *builds), USES_CUDA)


@fault("import")
def two_builds_of_opencv(folder):
    builds = ("opencv-contrib-python-headless==4.11.0.86", "opencv-python-headless==4.10.0.84")
    yield found_by_check(with_wheels(folder, "bare", *builds), "import cv2; cv2.xfeatures2d.VGG")


@fault("import")
def cupy_for_another_cuda(folder):
    environment = with_wheels(folder, "cuda13", "cupy-cuda12x==13.6.0")
    yield Staged(environment, "python -c 'import torch, cupy; cupy.cuda.nvrtc.getVersion()'")


@fault("import")
def ctranslate2_for_an_older_cudnn(folder):
    environment = with_wheels(folder, "cuda12", "ctranslate2==4.4.0")
    yield found_by_check(environment, "import ctranslate2")


@fault("import")
def numba_for_a_newer_driver(folder):
    environment = with_wheels(folder, "bare", "numba-cuda[cu13]==0.30.4")
    yield found_by_check(environment, "import numba.cuda", **OLD_DRIVER)


@fault("import")
def xformers_for_an_older_torch(folder):
    environment = with_wheels(folder, "cuda13", "--no-deps xformers==0.0.29.post3")
    proof = "python -c 'import xformers.ops; assert xformers._has_cpp_library'"
    yield Staged(environment, "python -c 'import xformers.ops'", proof)
