"""Which part of the compiler is missing, and who wants it."""

from cudafix.core.diagnosis import subject
from cudafix.core.diagnosis.reading import Reading, Setting


def whose_compiler(reading: Reading, setting: Setting) -> Reading:
    match = setting.match
    tool = next(name for name in ("libdevice", "libnvvm", "ptx") if name in match.message.lower())
    by_triton = "Cannot find ptxas" in match.message
    package = "numba" if tool == "libnvvm" else "triton" if by_triton else subject.framework(match)
    return reading.with_fields(tool=tool.replace("ptx", "ptxas"), package=package)
