"""The names of this user and this machine, which must not appear in a public report."""

import os
import pwd
from contextlib import suppress

from cudafix.core.model.snapshot import Snapshot


def user_names(snapshot: Snapshot | None) -> set[str]:
    variables = {**os.environ, **(snapshot.variables if snapshot else {})}
    names = {variables.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")}
    names.add(os.path.basename(variables.get("HOME", "").rstrip("/")))
    with suppress(KeyError):  # a container may run under a number that has no name
        names.add(pwd.getpwuid(os.getuid()).pw_name)
    return names - {""}


def host_names(snapshot: Snapshot | None) -> set[str]:
    names = {os.uname().nodename}
    names.update(os.environ.get(name, "") for name in ("SLURM_SUBMIT_HOST", "SLURMD_NODENAME"))
    if snapshot:
        names.update((snapshot.host.name, snapshot.variables.get("MASTER_ADDR", "")))
    # anonymize also hides a name's first label, which for an address is only a number.
    return {name for name in names if name.strip("0123456789.")}
