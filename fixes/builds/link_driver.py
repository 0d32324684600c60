"""Let the linker find -lcuda. Containers get libcuda.so.1 from the driver, but no libcuda.so."""

from cudafix.core.installers.tool import own_folder
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Decline, EditVariables, Extent, MakeLinks, Plan
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.core.session.situation import Planned, Planner, Situation


def plan_link(situation: Situation) -> Planned:
    if situation.finding.details.get("library", "").removeprefix("lib").split(".")[0] != "cuda":
        return ()
    snapshot = situation.snapshot
    stubs = (toolkit.root / "lib64/stubs/libcuda.so" for toolkit in snapshot.toolkits)
    found = (situation.builds.local_path(str(stub)) for stub in stubs)
    library = known(snapshot.hardware.libcuda) or next(filter(None, found), None)
    if library is None:
        return Decline("Neither a driver nor a toolkit here has a libcuda to link against.")
    folder = own_folder(situation, "environments") / "link"
    steps = (
        MakeLinks(
            "Give the library the name that the linker wants", ((folder / "libcuda.so", library),)
        ),
        EditVariables(
            "Add its folder to LIBRARY_PATH",
            (VariableEdit("LIBRARY_PATH", Action.APPEND, str(folder)),),
        ),
    )
    why = "LIBRARY_PATH counts only while linking, so programs still load the driver's own library."
    return [Plan("link-driver-library", f"Link against {library}", steps, Extent.SETTING, why)]


PLANNER = Planner(frozenset({"link-library-missing"}), plan_link, rank=-1)
