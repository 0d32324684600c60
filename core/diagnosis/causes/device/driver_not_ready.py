"""The cause behind one of CUDA's error numbers."""

from cudafix.core.diagnosis.reading import Reading, Setting

_CAUSE_OF_CODE = {
    "34": "cuda-library-shadowed",  # the toolkit's stub of libcuda was loaded
    "35": "driver-too-old",
    "100": "gpu-hidden",
    "101": "gpu-hidden",
    "209": "gpu-arch-unsupported",
    "214": "gpu-fault",
    "222": "driver-too-old",
    "303": "driver-missing",  # libcuda could not be loaded
    "700": "device-side-assert",
    "710": "device-side-assert",
    "803": "driver-library-mismatch",
    "804": "driver-library-mismatch",
}


def numbered_error(reading: Reading, setting: Setting) -> Reading:
    return reading.instead(_CAUSE_OF_CODE.get(reading.fields["code"], reading.cause))
