"""Whether the packages around a change still import."""

import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from cudafix.core.model.errors import StepFailed
from cudafix.core.model.events import Emit, Progress
from cudafix.core.model.plan import Argv
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.packages.requirements import dependents
from cudafix.core.search.modules import neighbours_of
from cudafix.core.system import process
from cudafix.core.system.reading import read_text

# Each import has its own process, since one may crash. They share torch's, which is slow.
_PROGRAM = """\
import importlib, os, signal, sys
del sys.path[0]
shared, *modules = sys.argv[1:]
report = os.dup(1)
for number in (1, 2):
    os.dup2(os.open(os.devnull, os.O_WRONLY), number)
def load(module):
    try:
        importlib.import_module(module)
        return "ok"
    except BaseException as error:
        return " ".join(f"{type(error).__name__}: {error}".split())[:200]
def collect():
    pid, status = os.wait()
    if status and pid in running:
        slow = status == signal.SIGALRM
        os.write(report, f"{running[pid]} {'slow' if slow else 'it crashes'}\\n".encode())
    running.pop(pid, None)
os.write(report, b"- started\\n")
shared and load(shared)
running = {}
for module in modules:
    while len(running) >= min(4, len(os.sched_getaffinity(0))):
        collect()
    pid = os.fork()
    if not pid:
        signal.alarm(120)
        os.write(report, f"{module} {load(module)}\\n".encode())
        os._exit(0)
    running[pid] = module
while running:
    collect()
"""

# Gives the command and the variables with which to start a command: in a trial, or for real.
Starter = Callable[[Argv], tuple[Argv, Mapping[str, str]]]


class Imports:
    """The modules that moving some packages could break: theirs, and their dependents'."""

    def __init__(
        self, snapshot: Snapshot, moved: Collection[str], python: Path, removed: Collection[str]
    ) -> None:
        neighbours = neighbours_of(snapshot, moved)
        self.modules = {module: name for module, name in neighbours.items() if name not in removed}
        uses_torch = {"torch", *dependents(snapshot, ["torch"])}.intersection(self.modules.values())
        self._start = (str(python), "-B", "-c", _PROGRAM, "torch" if len(uses_torch) > 1 else "")

    def outcomes(
        self, modules: Sequence[str], start: Starter, control: process.Control, emit: Emit
    ) -> dict[str, str]:
        """By module: "ok", "slow", or its error."""
        if not modules:
            return {}
        argv, environ = start((*self._start, *modules))
        with tempfile.TemporaryDirectory(prefix="cudafix-", ignore_cleanup_errors=True) as folder:
            output, told = Path(folder, ".imports"), -1

            def tell(seconds: float) -> None:
                nonlocal told
                if seconds > 1 and (done := read_text(output).count("\n") - 1) != told:
                    told = done
                    emit(Progress("Importing the packages that depend on it", done, len(modules)))

            # An import may write to its working folder.
            process.stream(
                argv, cwd=Path(folder), environ=environ, output=output, control=control, watch=tell
            )
            lines = (line.partition(" ") for line in read_text(output).splitlines())
            said = {module: outcome for module, _, outcome in lines}
        if "-" not in said and not control.cancelled:
            raise StepFailed("the environment's Python does not start")
        return {module: said.get(module, "it crashes") for module in modules}

    def broken(self, before: Mapping[str, str], after: Mapping[str, str]) -> str:
        """A sentence on the first module that imported before and fails now, or else nothing."""
        for module, outcome in after.items():
            if outcome not in ("ok", "slow") and before.get(module) == "ok":
                return f"It breaks `import {module}`, which worked before: {outcome}"
        return ""
