"""Whether the gcc in use is newer than nvcc accepts."""

from cudafix.core import data
from cudafix.core.diagnosis.stack import nvcc_version
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Details
from cudafix.core.model.snapshot import Snapshot


def detect(machine: Snapshot, details: Details) -> bool | None:
    nvcc = nvcc_version(machine)
    release = data.cuda_release(nvcc) if nvcc else None
    compilers = filter(None, map(known, (machine.host_compiler, machine.cxx_compiler)))
    majors = [v.major for each in compilers if each.family == "gcc" and (v := known(each.version))]
    return max(majors) > release.gcc_max if release and majors else None
