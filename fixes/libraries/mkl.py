"""An MKL that does not suit the torch or NumPy that was linked to it."""

from cudafix.core.installers.request import PackageRequest
from cudafix.core.installers.steps import conda_steps, install_steps
from cudafix.core.loader import names
from cudafix.core.model.plan import EditVariables, Extent, Plan
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.libraries.path_steps import add_to_path
from cudafix.fixes.libraries.set_by_command import also_in_command

_THREADING = "MKL_THREADING_LAYER"
_WITH_PROFILING_SYMBOLS = ">=2022,<2024.1"
# By the number that ends the soname.
_RELEASES: dict[tuple[int, ...], str] = {
    (1,): ">=2021.1,<2022",
    (2,): ">=2022,<2026",
    (3,): ">=2026",
}


def plan(situation: Situation) -> Planned:
    details = situation.finding.details
    library = details.get("library", "")
    if details.get("symbol", "").startswith("iJIT_"):
        why = "MKL 2024.1 dropped the iJIT symbols that this torch was linked against."
        return [_install(situation, _WITH_PROFILING_SYMBOLS, why)]
    if not library and "symbol" not in details:
        return [_gnu_threading()]
    versions = _RELEASES.get(names.version_numbers(library))
    if names.is_mkl_library(library) and versions:
        return [_install(situation, versions, "Those releases have the library under this name.")]
    return ()


def _install(situation: Situation, versions: str, why: str) -> Plan:
    snapshot = situation.snapshot
    if snapshot.conda_packages or not snapshot.probed or not snapshot.prefix:
        steps = conda_steps(situation, "mkl", versions)
        return Plan("match-mkl", f"Install mkl{versions}", steps, Extent.WHEEL, why)
    # Intel's wheels put their libraries in the environment's lib, which a venv does not search.
    install = install_steps(situation, PackageRequest((f"mkl{versions}",), dependencies=True))
    path = add_to_path([snapshot.prefix / "lib"], Action.APPEND)
    return Plan("match-mkl", f"Install mkl{versions}", (*install, path), Extent.WHEEL, why)


def _gnu_threading() -> Plan:
    title = f"Set {_THREADING}=GNU"
    step = EditVariables(title, (VariableEdit(_THREADING, Action.SET, "GNU"),))
    why = "torch has loaded GNU OpenMP, and MKL must use that one and not Intel's beside it."
    return Plan("match-mkl", title, (step,), Extent.SETTING, why)


PLANNER = also_in_command(Planner(frozenset({"mkl-mismatch"}), plan))
