"""Trace a shared library by hand: the last option, for when cudafix finds no copy that fits."""

import shlex

from cudafix.core import data
from cudafix.core.model.plan import Manual, Plan
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual import distribution
from cudafix.fixes.manual.advice import advice, pip, run_again


def plan(situation: Situation) -> Planned:
    return [_BY_CAUSE[situation.finding.cause](situation)]


def _supply(situation: Situation) -> Plan:
    library, cuda = situation.finding.details.get("library", ""), situation.snapshot.torch_cuda
    component, majors = data.component_of_library(library), data.cuda_majors_of_soname(library)
    own_major = cuda.major if cuda else 0
    major = own_major if own_major in majors or not majors else majors[-1]
    stem = component.libraries[0] if component else "libNAME"
    is_foreign = bool(own_major and major != own_major)
    return advice(
        "supply-library-by-hand",
        "Find or install the library yourself",
        Manual(
            f"Reinstall what asks for it: that is built for CUDA {major}, and torch for {own_major}"
        )
        if is_foreign
        else None,
        pip(situation, "Install the wheel that holds it", "install", component.wheel(major))
        if component and major and not is_foreign
        else None,
        Manual(
            f"Find the folder that holds {stem if component else 'the library'}",
            text=f"find / -xdev -name '{stem}*.so*' 2>/dev/null",
        ),
        Manual(
            "Add that folder to the search path",
            text='export LD_LIBRARY_PATH="FOLDER${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"',
        ),
    )


def _unshadow(situation: Situation) -> Plan:
    command = shlex.join(situation.command) or "COMMAND"
    modules = situation.snapshot.variables.get("LOADEDMODULES", "").split(":")
    loaded = [name for name in modules if name.lower().startswith(("cuda", "cudnn", "nccl"))]
    return advice(
        "trace-library-by-hand",
        "Find the copy that wins yourself",
        Manual("Unload the cluster's copies", ("module", "unload", *loaded)) if loaded else None,
        Manual(
            "Try without the search path", text=f"env -u LD_LIBRARY_PATH -u LD_PRELOAD {command}"
        ),
        Manual("See which files load", text=f"LD_DEBUG=libs {command} 2>&1 | grep 'calling init'"),
        Manual("Take the wrong copy's folder off LD_LIBRARY_PATH, or out of /etc/ld.so.conf.d"),
    )


def _newer_libstdcxx(situation: Situation) -> Plan:
    snapshot = situation.snapshot
    names = {"apt": "libstdc++6", "dnf": "libstdc++", "zypper": "libstdc++6", "pacman": "gcc-libs"}
    in_conda = distribution.conda_install(snapshot, "Update the environment's", "libstdcxx-ng>=14")
    if not snapshot.probed and "conda" in situation.finding.details.get("path", ""):
        update = ("conda", "install", "--channel", "conda-forge", "libstdcxx-ng>=14")
        in_conda = Manual("Update the conda environment's", update)
    return advice(
        "update-libstdcxx-by-hand",
        "Get a newer libstdc++ yourself",
        *((in_conda,) if in_conda else distribution.install(snapshot.host, "its update", names)),
        Manual("Or rebuild the module with the compiler that this libstdc++ came with"),
        cautions=["" if in_conda else "A distribution's release never moves to a newer gcc's."],
    )


def _older_mkl(situation: Situation) -> Plan:
    title = "For a missing symbol or library, take the MKL that torch was built with"
    return advice(
        "match-mkl-by-hand",
        "Match MKL to torch yourself",
        distribution.conda_install(situation.snapshot, title, "mkl=2024.0")
        or pip(situation, title, "install", "mkl==2024.0.0"),
        run_again(situation, "For the threading error", MKL_THREADING_LAYER="GNU"),
    )


_BY_CAUSE = {
    "cuda-library-missing": _supply,
    "cuda-library-shadowed": _unshadow,
    "libstdcxx-too-old": _newer_libstdcxx,
    "mkl-mismatch": _older_mkl,
}
PLANNER = Planner(frozenset(_BY_CAUSE), plan, rank=2)
