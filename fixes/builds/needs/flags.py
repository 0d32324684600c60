"""Hard-coded -gencode and -std flags, overruled by wrappers so that no source is edited."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from cudafix.core import data
from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Finding
from cudafix.core.model.plan import Step, WriteFile
from cudafix.core.model.variables import VariableEdit
from cudafix.fixes.builds.job import Job
from cudafix.fixes.builds.needs.architectures import overrules_archs, refusal
from cudafix.fixes.builds.needs.compiler import CompilerChoice
from cudafix.fixes.builds.needs.toolkit import ToolkitChoice
from cudafix.fixes.builds.needs.wrappers import cxx_wrapper, nvcc_wrapper
from cudafix.fixes.builds.remedy import NOTHING, Remedy, setting

_OLDEST_STANDARD = 14


def flags_remedy(
    job: Job,
    toolkit: ToolkitChoice,
    compiler: CompilerChoice,
    archs: tuple[int, ...],
    explained: bool,
) -> Remedy:
    """`explained`: a variable names the architecture that the build failed on."""
    old_standard = _standard_problem(job)
    unfit_archs = tuple(_arch_problems(job, toolkit, explained)) if overrules_archs(job) else ()
    narrow = overrules_archs(job) and (job.demands.long or job.own)
    home = toolkit.home or _home_in_use(job)
    wrappers = [
        *(_wrap_nvcc(job, home) if home and (old_standard or unfit_archs or narrow) else ()),
        *(_wrap_cxx(job, compiler.cxx) if compiler.cxx and old_standard else ()),
    ]
    if not wrappers:
        return NOTHING
    aims = [f"as C++{job.standard}"] if old_standard else []
    if unfit_archs or narrow:
        aims.append(f"for {' and '.join(map(data.dotted, archs))} alone")
    return Remedy(
        "override-build-flags",
        f"Compile {' and '.join(aims)}, whatever the package asks for",
        (*old_standard, *unfit_archs),
        tuple(step for step, _ in wrappers),
        tuple(edit for _, edit in wrappers),
    )


def _home_in_use(job: Job) -> Path | None:
    toolkit = known(job.snapshot.build_toolkit)
    return toolkit.root if toolkit else None


def _standard_problem(job: Job) -> tuple[Finding, ...]:
    passed, needed = job.demands.standard, job.standard
    if 0 < passed < needed:
        title = f"The package compiles as C++{passed}, and this torch's headers need C++{needed}"
        return (make_finding("cxx-standard-too-old", title),)
    if job.cause == "cxx-standard-too-old" and needed:
        return (job.situation.finding,)
    return ()


def _arch_problems(job: Job, toolkit: ToolkitChoice, explained: bool) -> Iterator[Finding]:
    release = toolkit.version and data.cuda_release(toolkit.version)
    refused = sorted(job.demands.certain_archs - set(release.archs)) if release else []
    if release and refused:
        yield refusal(refused[0], release.archs, "setup.py")
    elif job.cause in ("toolkit-too-new", "toolkit-too-old") and job.detail("arch"):
        listed = job.variables.get("TORCH_CUDA_ARCH_LIST", "").replace(".", "")
        explained |= job.detail("arch") in listed and not job.demands.fixed_archs
        if not explained and not toolkit.remedy.answers(job.cause):
            yield job.situation.finding


def _wrap_nvcc(job: Job, home: Path) -> Iterator[tuple[Step, VariableEdit]]:
    standard = max(job.standard, _OLDEST_STANDARD)
    path = job.own_file(f"c++{standard}/nvcc")
    # torch pastes this variable into a ninja file, which hands it to a shell.
    value = shlex.quote(str(path)).replace("$", "$$")
    if job.variables.get("PYTORCH_NVCC") != value or not job.situation.builds.text(path):
        step = WriteFile("Write a wrapper for nvcc", path, nvcc_wrapper(home, standard), True)
        yield step, setting("PYTORCH_NVCC", value)


def _wrap_cxx(job: Job, compiler: Path) -> Iterator[tuple[Step, VariableEdit]]:
    # torch trusts a compiler by its name.
    path = job.own_file(f"c++{job.standard}/g++")
    if compiler != path:
        content = cxx_wrapper(compiler, job.standard)
        yield (
            WriteFile("Write a wrapper for the C++ compiler", path, content, True),
            setting("CXX", path),
        )
