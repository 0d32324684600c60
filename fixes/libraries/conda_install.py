"""Change a library package of a conda environment with the user's own conda."""

from cudafix.core.model.fact import known
from cudafix.core.model.plan import Install, Manual, PackageChange, Step
from cudafix.core.model.snapshot import Manager, Snapshot


def conda_install(snapshot: Snapshot, name: str, versions: str) -> Step:
    """Manual where there is no conda to run, or where pixi's lock file would revert it."""
    target, spec = known(snapshot.target), f"{name}{versions}"
    title = f"Install {spec} with conda"
    if target and target.manager is Manager.PIXI:
        return Manual(f"Add {spec} to the project", ("pixi", "add", spec))
    found = [snapshot.tools[n] for n in ("conda", "mamba", "micromamba") if n in snapshot.tools]
    if not found or not target or not snapshot.probed:
        return Manual(title, ("conda", "install", "--channel", "conda-forge", spec))
    where = ("--prefix", str(target.prefix), "--channel", "conda-forge")
    change = PackageChange(name, snapshot.conda_packages.get(name, ""), versions)
    return Install(title, (str(found[0]), "install", "--yes", *where, spec), (change,))
