"""Which CUDA library was loaded in the wrong version."""

import re

from cudafix.core import data
from cudafix.core.diagnosis.reading import Reading, Setting

_LIBRARY_OF_SYMBOL = re.compile(
    r"nvJitLink|cublasLt|cublas|cudnn|cufft|curand|cusolver|cusparse|cupti|nvrtc|nccl|cuda"
)


def shadowed_library(reading: Reading, setting: Setting) -> Reading:
    """The loader names the victim. The library at fault is the one that should have the symbol."""
    fields = reading.fields
    owner = _LIBRARY_OF_SYMBOL.search(fields.get("symbol", ""))
    library = fields.get("library", "")
    if not library and owner:
        library = _soname("libcudart" if owner[0] == "cuda" else f"lib{owner[0]}", setting)
    versions = {key: fields[key].replace(", ", ".") for key in ("needed", "found") if key in fields}
    if versions:
        library = "libcudnn.so." + versions.get("needed", "").partition(".")[0]
    victim = fields.get("binary", "").rpartition("/")[2]
    return reading.with_fields(library=library, victim=victim, **versions)


def _soname(library: str, setting: Setting) -> str:
    major = setting.stack.torch_cuda.partition(".")[0]
    return (data.soname(library, int(major)) if major else None) or library
