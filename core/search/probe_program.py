"""Runs the steps of a probe under the user's own Python, which may be as old as 3.8.

    probe_program.py ORDERS RESULTS

ORDERS is a JSON file. One JSON line is added to RESULTS as each step starts, and one as it ends,
so that a crash leaves the step that it came in.
"""

from __future__ import annotations

import ctypes
import faulthandler
import json
import os
import signal
import struct
import sys
import threading
import traceback
from typing import Any

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF, _NO_NEW_PRIVILEGES = 444, 445, 446, 38
_WRITE_FILE = 1 << 1
_LONGEST_IMPORT = 120  # seconds
_NETWORK_EVENTS = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname")


def seal(folder: str) -> bool:
    """From here on, only `folder` can be written, and there is no network. False with no Landlock.

    Landlock has covered TCP only since Linux 6.7, so Python's own sockets are stopped too.
    """
    libc = ctypes.CDLL(None)
    version = libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    if version < 3:  # before that, any file could be truncated
        return False
    files = _WRITE_FILE | sum(1 << bit for bit in range(4, 15))
    handled = struct.pack("QQQ", files, 3 * (version >= 4), 3 * (version >= 6))
    ruleset = libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0)
    devices = [f"/dev/{n}" for n in os.listdir("/dev") if n.startswith(("null", "nvidia", "dxg"))]
    allowed = {folder: files, "/dev/shm": files}
    allowed.update(dict.fromkeys([*devices, "/proc/self"], _WRITE_FILE))
    for path in filter(os.path.exists, allowed):
        rule = struct.pack("=Qi", allowed[path], os.open(path, os.O_PATH))
        libc.syscall(_ADD_RULE, ruleset, 1, rule, 0)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    sys.addaudithook(_refuse_network)
    return bool(libc.syscall(_RESTRICT_SELF, ruleset, 0) == 0)


def _refuse_network(event: str, arguments: object) -> None:
    if event in _NETWORK_EVENTS:
        raise PermissionError(13, "a probe has no network")


def main(orders: dict[str, Any], results: int) -> None:
    def tell(**fields: object) -> None:
        os.write(results, (json.dumps(fields) + "\n").encode())

    def passes(key: object, code: str, names: dict[str, object]) -> bool:
        tell(started=key)
        try:
            exec(compile(code, "<probe>", "exec"), names)
        except BaseException as error:
            frames = error.__traceback__ and error.__traceback__.tb_next
            text = "".join(traceback.format_exception(type(error), error, frames))
            tell(ended=key, error=text)
            return False
        tell(ended=key)
        return True

    def run(steps: list[tuple[int, str]]) -> int | None:
        """The number of the step that ended the probe."""
        failed = (number for number, code in steps if not passes(number, code, names))
        return next(iter(list(failed)) if orders["keep_going"] else failed, None)

    def cut_short() -> None:
        tell(ended=None)
        os._exit(0)

    sys.path[0], sys.argv = orders["path"], ["-c"]
    names: dict[str, object] = {"__name__": "probe"}
    steps = list(enumerate(orders["steps"]))
    failed = run(steps[: orders["sealed_from"]])
    if failed is None or failed > orders["beyond"]:
        os.chdir(orders["folder"])  # an import may write where it is
        for module in orders["neighbours"]:
            signal.alarm(_LONGEST_IMPORT)
            passes(module, f"import {module}", {})
            signal.alarm(0)
    calls = steps[orders["sealed_from"] :]
    if calls and (failed is None or orders["keep_going"]) and seal(orders["folder"]):
        os.chdir(orders["folder"])
        threading.Timer(orders["seconds"], cut_short).start()
        run(calls)


if __name__ == "__main__":
    faulthandler.enable(all_threads=False)
    with open(sys.argv[1]) as file:
        given = json.load(file)
    main(given, os.open(sys.argv[2], os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
    os._exit(0)  # a library's threads and exit handlers are not waited for
