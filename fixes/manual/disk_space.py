"""A full disk, or a build whose temporary folder is on another filesystem than its cache."""

from cudafix.core.installers.tool import tool_for
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Manual, Plan
from cudafix.core.model.units import human_size
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual.advice import advice, pip, run_again

_ROOMY = "/FOLDER/WITH/ROOM"


def plan(situation: Situation) -> Planned:
    is_full = situation.finding.cause == "disk-full"
    return [_make_room(situation) if is_full else _use_one_filesystem(situation)]


def _make_room(situation: Situation) -> Plan:
    host = situation.snapshot.host
    spaces = filter(None, (known(host.temporary_space), known(host.cache_space)))
    clear = "Empty the installer's cache, which refills itself"
    return advice(
        "make-room",
        "Free disk space, or move the big folders",
        Manual("See which disk or quota is full", text='df -h . ~ "${TMPDIR:-/tmp}"\nquota -s'),
        Manual(clear, ("uv", "cache", "clean"))
        if tool_for(situation).is_uv
        else pip(situation, clear, "cache", "purge"),
        run_again(
            situation,
            "Or keep temporary files and caches on a disk with room",
            TMPDIR=_ROOMY,
            XDG_CACHE_HOME=f"{_ROOMY}/cache",
        ),
        Manual(
            "If the host's disk is full, see what Docker holds there", ("docker", "system", "df")
        )
        if known(host.container) == "docker"
        else None,
        why=" ".join(f"{space.folder} has {human_size(space.free)} free." for space in spaces),
    )


def _use_one_filesystem(situation: Situation) -> Plan:
    return advice(
        "bypass-wheel-cache",
        "Install without pip's cache",
        run_again(situation, "Keep the wheel in the temporary folder", PIP_NO_CACHE_DIR="1"),
        why="The package renames its wheel into pip's cache, which is on another filesystem.",
    )


PLANNER = Planner(frozenset({"disk-full", "cross-device-link"}), plan)
