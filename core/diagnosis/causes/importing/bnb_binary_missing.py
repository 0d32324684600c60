"""Which binary bitsandbytes looked for, and why."""

import re

from cudafix.core.diagnosis.reading import Reading, Setting
from cudafix.core.diagnosis.stack import dotted_cuda

_OVERRIDE = "BNB_CUDA_VERSION"
_BINARY_CUDA = re.compile(r"_cuda(\d{2,3})")


def bitsandbytes_binary(reading: Reading, setting: Setting) -> Reading:
    wanted = _BINARY_CUDA.search(reading.fields.get("library", ""))
    overridden = f"{_OVERRIDE}=" in setting.match.before(8000)
    return reading.with_fields(
        needed=dotted_cuda(wanted[1]) if wanted else "", variable=_OVERRIDE if overridden else ""
    )
