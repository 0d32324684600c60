"""Clear what a killed or outdated first-use build left in torch's cache."""

from pathlib import Path

from cudafix.core.machine.builds.jit import JitBuild
from cudafix.core.model.plan import ClearCache, Decline, Extent, Plan
from cudafix.core.session.situation import Planned, Planner, Situation


def plan_clearing(situation: Situation) -> Planned:
    builds = situation.builds.jit_builds()
    idle = [build for build in builds if not build.busy]
    named = [build for build in idle if build.in_cache and _is_named(situation, build)]
    if situation.finding.cause != "jit-cache-stale":
        return [_clear_builds(named)] if named else ()
    locked = [build for build in idle if build.locked]
    broken = named or [build for build in idle if build.in_cache and not build.finished]
    plans = [
        *([_clear_locks(locked)] if locked else []),
        *([_clear_builds(broken)] if broken else []),
    ]
    busy = next((build for build in builds if build.busy), None)
    if busy and not plans:
        return Decline(f"Another process is still building in {busy.folder}: let it finish.")
    return plans


def _is_named(situation: Situation, build: JitBuild) -> bool:
    details = situation.finding.details
    paths = (Path(details.get("binary", "")), Path(details.get("path", "")))
    in_it = any(build.folder in (path, *path.parents) for path in paths)
    is_stale = situation.finding.cause == "jit-cache-stale"
    return in_it or (is_stale and build.folder.name == details.get("module"))


def _clear_locks(builds: list[JitBuild]) -> Plan:
    step = ClearCache("Delete the lock", tuple(build.folder / "lock" for build in builds))
    return Plan(
        "clear-jit-lock",
        f"Delete the stale lock of {_names(builds)}",
        (step,),
        Extent.SETTING,
        "A build that was killed left it, and torch waits for it for ever.",
        ("No process on this machine holds it. One on another that shares the folder might.",),
    )


def _clear_builds(builds: list[JitBuild]) -> Plan:
    step = ClearCache("Delete the cached build", tuple(build.folder for build in builds))
    why = "torch builds it again at its next use."
    title = f"Delete the cached build of {_names(builds)}"
    return Plan("clear-jit-cache", title, (step,), Extent.SETTING, why)


def _names(builds: list[JitBuild]) -> str:
    return ", ".join(dict.fromkeys(build.folder.name for build in builds))


PLANNER = Planner(frozenset({"jit-cache-stale", "extension-abi-mismatch"}), plan_clearing)
