"""The environment variables that bear on CUDA, builds and loading. Secrets never pass."""

import re
from collections.abc import Mapping

from cudafix.core.system.redact import redact

_WANTED = re.compile(
    r"""
      PATH | HOME | USER | SHELL | TMPDIR | TEMP | TMP | XDG_CACHE_HOME | LOADEDMODULES | MODULEPATH
    | CC | CXX | CPATH | C_INCLUDE_PATH | CPLUS_INCLUDE_PATH | LIBRARY_PATH | (C|CXX|CPP|LD)FLAGS
    | MAX_JOBS | MAKEFLAGS | VIRTUAL_ENV | CONDA_(PREFIX|DEFAULT_ENV|EXE) | MAMBA_(EXE|ROOT_PREFIX)
    | PYTHON(PATH|HOME|NOUSERSITE) | MASTER_(ADDR|PORT) | WSL_DISTRO_NAME | GLOO_SOCKET_IFNAME
    | SLURM_(JOB_(ID|GPUS|PARTITION)|STEP_GPUS|GPUS_ON_NODE|MEM_PER_(NODE|CPU)|CPUS_PER_TASK)
    | (PBS_JOBID|LSB_JOBID|SGE_TASK_ID) | (?i:(HTTPS?|NO|ALL)_PROXY)
    | (LD|CUDA|CUDNN|NVCC|NVIDIA|NCCL|TORCH|PYTORCH|TRITON|BNB|CMAKE|MKL|DS|XFORMERS|APEX|NVTE|PIP
        |UV|FLASH_ATTN|FLASH_ATTENTION|MAMBA_FORCE|CAUSAL_CONV1D|XLA|JAX)_\w+
    | CUDA(CXX|HOSTCXX|ARCHS|FLAGS|Toolkit_ROOT) | \w*(SKIP_CUDA_BUILD|FORCE_(BUILD|CUDA|CXX11_ABI))
    """,
    re.VERBOSE,
)
_SECRET = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|USERNAME|(^|_)KEY")


def relevant_variables(environ: Mapping[str, str]) -> dict[str, str]:
    return {
        name: _without_password(name, value)
        for name, value in sorted(environ.items())
        if _WANTED.fullmatch(name) and not _SECRET.search(name)
    }


def _without_password(name: str, value: str) -> str:
    """Only addresses are touched: a path must stay as it is, since fixes edit it."""
    if "://" in value:
        return redact(value)
    if "PROXY" in name.upper():  # may be written with no scheme
        return redact(f"http://{value}").removeprefix("http://")
    return value
