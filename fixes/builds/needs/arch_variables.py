"""An architecture that nvcc refuses, named in a variable of CMake's or of nvcc's own."""

import re
from collections.abc import Iterator, Mapping

from packaging.version import Version

from cudafix.core import data
from cudafix.core.model.finding import Finding
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.fixes.builds.job import Job
from cudafix.fixes.builds.needs.architectures import refusal
from cudafix.fixes.builds.remedy import NOTHING, Remedy, setting

_LISTS = ("CUDAARCHS", "CMAKE_CUDA_ARCHITECTURES")
_LIST_IN_OPTIONS = re.compile(r"""(-DCMAKE_CUDA_ARCHITECTURES(?::STRING)?=["']?)([\w;\\-]+)""")
_ALWAYS_READ = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_READ_BY_CMAKE = ("CUDAARCHS", "CUDAFLAGS")
_FLAGS = (*_ALWAYS_READ, "NVCC_FLAGS", "CUDAFLAGS")
_ARCH_FLAG = re.compile(r"(?<!\S)(?:-gencode|--generate-code|-arch|--gpu-architecture)[= ]\S+ ?")
_ARCH = re.compile(r"(?<![0-9])[0-9]{2,3}(?![0-9])")


def arch_variables_remedy(job: Job, cuda: Version | None, archs: tuple[int, ...]) -> Remedy:
    """`archs` take a refused one's place in a list. Among flags, it is only left out."""
    failed_on = job.cause in ("toolkit-too-new", "toolkit-too-old") and job.detail("arch")
    if failed_on:
        problems = {n: job.situation.finding for n in _in(failed_on)}
    else:
        problems = dict(_foreseen(job, cuda))
    # Where the GPU itself is what nvcc refuses, another toolkit is the answer.
    refused = problems.keys() - set(archs)
    if not (edits := tuple(_edits(job.variables, refused, archs))):
        return NOTHING
    is_list = any(edit.name not in _FLAGS for edit in edits)
    left_out = ", ".join(map(data.dotted, sorted(refused)))
    return Remedy(
        "set-arch-list",
        f"Take compute capability {left_out} out of {' and '.join(edit.name for edit in edits)}",
        (problems[min(refused)],),
        edits=edits,
        cautions=("A list of architectures is replaced by this machine's own.",) if is_list else (),
    )


def _foreseen(job: Job, cuda: Version | None) -> Iterator[tuple[int, Finding]]:
    release = data.cuda_release(cuda) if cuda else None
    by_cmake = "cmake" in job.demands.programs and job.install is None
    for name in (*_ALWAYS_READ, *(_READ_BY_CMAKE if by_cmake else ())):
        value = job.variables.get(name, "")
        for arch in _in(value if name in _LISTS else " ".join(_ARCH_FLAG.findall(value))):
            if release and arch not in release.archs:
                yield arch, refusal(arch, release.archs, name)


def _edits(
    variables: Mapping[str, str], refused: set[int], archs: tuple[int, ...]
) -> Iterator[VariableEdit]:
    def mended(listed: str) -> str:
        return ";".join(map(str, archs)) if refused & _in(listed) else listed

    for name, value in variables.items():
        edited = value
        if name in _LISTS:
            edited = mended(value)
        elif name == "CMAKE_ARGS":
            edited = _LIST_IN_OPTIONS.sub(lambda option: option[1] + mended(option[2]), value)
        elif name in _FLAGS:
            edited = _ARCH_FLAG.sub(lambda flag: "" if refused & _in(flag[0]) else flag[0], value)
        if edited != value:
            yield (
                setting(name, edited.strip())
                if edited.strip()
                else VariableEdit(name, Action.UNSET)
            )


def _in(text: str) -> set[int]:
    return set(map(int, _ARCH.findall(text)))
