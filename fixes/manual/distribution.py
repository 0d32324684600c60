"""How software is installed on this machine's distribution, and who may do it."""

import shlex
from collections.abc import Mapping
from functools import cache

from cudafix.core.data.files import read_table
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Manual
from cudafix.core.model.snapshot import EnvironmentKind, Host, Snapshot

_MANAGER_OF = {
    **dict.fromkeys(("debian", "ubuntu"), "apt"),
    **dict.fromkeys(("rhel", "fedora", "centos", "amzn", "azurelinux"), "dnf"),
    **dict.fromkeys(("suse", "sles", "opensuse"), "zypper"),
    "arch": "pacman",
}
_INSTALL = {
    "apt": ("apt-get", "install"),
    "dnf": ("dnf", "install"),
    "zypper": ("zypper", "install"),
    "pacman": ("pacman", "-S"),
}


def package_manager(host: Host) -> str:
    """apt, dnf, zypper or pacman; empty where the distribution is not known."""
    names = (host.distribution, *host.distribution_like)
    return next((_MANAGER_OF[name] for name in names if name in _MANAGER_OF), "")


def is_like(host: Host, distribution: str) -> bool:
    return distribution in (host.distribution, *host.distribution_like)


def as_root(host: Host, title: str, *argv: str) -> Manual:
    return Manual(title, argv if host.is_root else ("sudo", *argv))


def install(host: Host, what: str, packages: Mapping[str, str]) -> tuple[Manual, ...]:
    """`packages` has each manager's names. An unknown distribution gets the two common forms."""
    manager = package_manager(host)
    if host.system != "Linux":
        return (Manual(f"Install {what}"),)
    if manager and manager not in packages:
        return (Manual(f"Install {what} with {manager}"),)
    places = {manager: ""} if manager else {"apt": " (Debian, Ubuntu)", "dnf": " (RHEL, Fedora)"}
    refresh = as_root(host, "Refresh the package lists", "apt-get", "update")
    steps = (
        as_root(host, f"Install {what}{place}", *_INSTALL[name], *packages[name].split())
        for name, place in places.items()
        if name in packages
    )
    return (refresh, *steps) if manager == "apt" else tuple(steps)


def conda_install(snapshot: Snapshot, title: str, *packages: str) -> Manual | None:
    """The way with no root, for a target that is a conda environment."""
    command = conda_command(snapshot)
    return Manual(title, (*shlex.split(command), *packages)) if command else None


def conda_command(snapshot: Snapshot) -> str:
    """It installs from conda-forge into the target. Empty where that is no conda environment."""
    target = known(snapshot.target)
    if target is None or target.kind not in (EnvironmentKind.CONDA, EnvironmentKind.CONDA_BASE):
        return ""
    program = next((name for name in ("mamba", "micromamba") if name in snapshot.tools), "conda")
    place = ("--prefix", str(target.prefix), "--channel", "conda-forge")
    return shlex.join((program, "install", *place))


def where_it_must_be_done(host: Host) -> str:
    """A caution for steps that install with root."""
    if known(host.container) in ("apptainer", "enroot"):
        return "This image is read-only: add the install to its definition and build it again."
    if known(host.container):
        return "This is a container: put the install in its Dockerfile, or it is lost on restart."
    if known(host.slurm) and not host.is_root:
        return "On a cluster, look in `module avail` first, or send these steps to its admins."
    return ""


def packages_holding(name: str) -> Mapping[str, str] | None:
    """For a tool, a header as it is included, or a library as libGL.so.1 or as GL."""
    library = "lib" + name.partition(".")[0].removeprefix("lib")
    forms = (name, name.partition("/")[0] + "/" if "/" in name else library)
    return next((_holders()[form] for form in forms if form in _holders()), None)


@cache
def _holders() -> dict[str, Mapping[str, str]]:
    rows = read_table("cudafix.fixes.manual", "system_packages.toml")["packages"]
    return {name: row for row in rows for name in row["names"]}
