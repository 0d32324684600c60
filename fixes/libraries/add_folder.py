"""Put a missing library that is already on this machine on LD_LIBRARY_PATH."""

from cudafix.core.loader import names
from cudafix.core.machine.libraries.copies import Supply, is_safe_to_add, supplies
from cudafix.core.machine.libraries.folders import Owner
from cudafix.core.machine.libraries.missing import Want, torch_major, want_of
from cudafix.core.model.plan import Extent, Plan, Step
from cudafix.core.model.variables import Action
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.libraries.path_steps import (
    LIBRARY_PATH,
    PLAN_ID,
    add_to_path,
    link_folder,
    make_links,
)
from cudafix.fixes.libraries.set_by_command import also_in_command
from cudafix.fixes.quick_checks import import_check, library_check

_MOST_PLANS = 2


def plan(situation: Situation) -> Planned:
    want = want_of(situation.libraries, situation.finding.details)
    if want is None:
        return ()
    found = supplies(situation.libraries, want)[:_MOST_PLANS]
    return [_plan(situation, want, supply) for supply in found]


def _plan(situation: Situation, want: Want, supply: Supply) -> Plan:
    first, source = supply.items[0], supply.farthest
    place = "this environment" if source.owner is Owner.THIS_ENVIRONMENT else str(source.root)
    others = [item.name for item in supply.items[1:]]
    why = f"{first.shelf.folder} has {first.file}, and the loader does not search it."
    snapshot = situation.snapshot
    check = (
        import_check(snapshot, "torch") if want.by_torch else library_check(snapshot, first.name)
    )
    borrowed = source.owner is Owner.OTHER_ENVIRONMENT
    return Plan(
        PLAN_ID,
        f"Set {LIBRARY_PATH} to reach {first.name} in {place}",
        (*_steps(situation, supply), check),
        _extent(situation, want, supply),
        why + (f" Also needed: {', '.join(others)}." if others else ""),
        (f"Deleting or upgrading {source.root} would bring the fault back.",) if borrowed else (),
    )


def _steps(situation: Situation, supply: Supply) -> list[Step]:
    """Appended, since what is missing has no rival, and what loads today must keep its place."""
    direct = [
        item
        for item in supply.items
        if item.name == item.file and is_safe_to_add(situation.libraries, item.shelf)
    ]
    folders = [item.shelf.folder for item in direct]
    linked = [item for item in supply.items if item not in direct]
    if not linked:
        return [add_to_path(folders, Action.APPEND)]
    folder = link_folder(situation, linked[0].file)
    files = {name: file for item in linked for name, file in item.links().items()}
    what = ", ".join(dict.fromkeys(names.family(item.name) for item in linked))
    return [make_links(folder, files, what), add_to_path([*folders, folder], Action.APPEND)]


def _extent(situation: Situation, want: Want, supply: Supply) -> Extent:
    """Lending torch a library, or a second CUDA, ranks with the fixes that mend what is wrong."""
    lent = want.by_torch and supply.farthest.owner is not Owner.THIS_ENVIRONMENT
    second_cuda = want.beside_torch and want.cuda_major != torch_major(situation.snapshot)
    return Extent.WHEEL if lent or second_cuda else Extent.SETTING


PLANNER = also_in_command(Planner(frozenset({"cuda-library-missing", "mkl-mismatch"}), plan))
