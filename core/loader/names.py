"""What the name of a library or a symbol says about it."""

import re
from collections.abc import Iterable

from cudafix.core import data

LIBCUDA = "libcuda.so.1"
LIBSTDCXX = "libstdc++.so.6"

_DRIVER = re.compile(r"lib(cuda|nvcuvid|nvoptix|nvidia-[\w-]+)\.so")
_NVIDIA = re.compile(
    r"lib(cudart|cublas|cudnn|cufft|cufile|cupti|curand|cusolver|cusparse|cutensor|cudss|nccl|npp"
    r"|nvblas|nvfatbin|nvinfer|nvJitLink|nvjpeg|nvonnxparser|nvperf|nvrtc|nvshmem|nvToolsExt|nvvm"
    r"|nvtx|nvptxcompiler|checkpoint|pcsamplingutil|cuinj|accinj)"
    r"[\w-]*(\.alt)?\.so"
)
_NUMBERED_AS_CUDA = re.compile(
    r"lib(cudart|cublas|cupti|npp|nvJitLink|nvjpeg|nvrtc)[\w-]*\.so\.(\d\d)"
)
_TORCH = re.compile(
    r"lib(torch|c10|caffe2|shm)(_(cpu|cuda\w*|hip|xpu|python|nvshmem|nvrtc|global_deps))?\.so$"
)
_MKL = re.compile(r"lib(mkl_\w+|iomp5)\.so")
# Only names inside torch's namespaces: any function can take an at::Tensor.
_TORCH_SYMBOL = re.compile(
    r"_Z(T[HISTVW])?NK?(2at|3c10|5torch|6caffe2|8pybind11)|aoti_torch_|torch_|THP[A-Z]"
)


def is_driver_library(name: str) -> bool:
    return bool(_DRIVER.match(name))


def is_nvidia_library(name: str) -> bool:
    """Part of a toolkit or a wheel, and not of the driver."""
    return bool(_NVIDIA.match(name))


def is_torch_library(name: str) -> bool:
    return bool(_TORCH.match(name))


def is_mkl_library(name: str) -> bool:
    return bool(_MKL.match(name))


def is_vendor_library(name: str) -> bool:
    return is_nvidia_library(name) or is_mkl_library(name)


def is_torch_symbol(name: str) -> bool:
    return bool(_TORCH_SYMBOL.match(name))


def family(name: str) -> str:
    """What a library and its parts share: cudnn for libcudnn_ops.so.9, cublas for libcublasLt."""
    if is_mkl_library(name):
        return "mkl"
    component = data.component_of_library(name)
    match = _NVIDIA.match(name)
    return component.name if component else match[1].lower() if match else stem(name)


def stem(name: str) -> str:
    return name.partition(".so")[0].removeprefix("lib")


def only_cuda_major(name: str) -> int | None:
    """The CUDA major that a soname belongs to, unless several share it."""
    if numbered := _NUMBERED_AS_CUDA.match(name):
        return int(numbered[2])
    majors = data.cuda_majors_of_soname(name)
    return majors[0] if len(majors) == 1 else None


def cuda_major_in(sonames: Iterable[str]) -> int | None:
    return next(filter(None, map(only_cuda_major, sonames)), None)


def version_numbers(text: str) -> tuple[int, ...]:
    """(3, 4, 31) for GLIBCXX_3.4.31, and (9, 1, 0) for libcudnn.so.9.1.0."""
    match = re.search(r"\d{1,9}(\.\d{1,9})*$", text)
    return tuple(map(int, match[0].split("."))) if match else ()
