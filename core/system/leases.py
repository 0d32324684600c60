"""Hearing that a file is about to be written to, while the writer still waits.

The kernel holds up whoever opens a leased file for writing, until the lease is given up.
"""

import contextlib
import fcntl
import os
import resource
import signal
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from cudafix.core.system.process import spawn_detached

_MOST_LEASES = 500
# If cudafix is killed, so is its command, and until then a waiting writer must go on waiting.
_OUTLIVE_PARENT = 'while kill -0 "$0"; do sleep 1; done; sleep 2'


class Leases:
    def __init__(self) -> None:
        self._held: dict[int, str] = {}
        self._heir: subprocess.Popen[bytes] | None = None

    def take(self, paths: Sequence[str]) -> list[str]:
        """Returns those that got none: one of another user, on NFS, or past the number allowed."""
        most = min(_MOST_LEASES, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
        refused = [path for path in paths if len(self._held) >= most or not self._take(path)]
        if self._held:
            self._heir = spawn_detached(
                ["/bin/sh", "-c", _OUTLIVE_PARENT, str(os.getpid())],
                cwd=Path("/"),
                environ=os.environ,
                output=Path(os.devnull),
                pass_fds=list(self._held),
            )
        return refused

    def serve(self, before_writing: Callable[[str], None]) -> None:
        """Call `before_writing` for each file that a writer waits for, and let that go on."""
        for descriptor, path in list(self._held.items()):
            if fcntl.fcntl(descriptor, fcntl.F_GETLEASE) != fcntl.F_RDLCK:
                before_writing(path)
                self._give_up(descriptor)

    def close(self) -> None:
        for descriptor in list(self._held):
            self._give_up(descriptor)
        if self._heir:
            self._heir.kill()
            self._heir.wait()

    def _take(self, path: str) -> bool:
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except OSError:
            return False
        self._held[descriptor] = path
        try:
            # The notice is SIGIO unless another is chosen, and that would end this process.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            self._give_up(descriptor)
        return descriptor in self._held

    def _give_up(self, descriptor: int) -> None:
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        os.close(descriptor)
        del self._held[descriptor]
