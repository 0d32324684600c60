"""Follow a command through its wrappers, shells and scripts to the Python that it would run."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cudafix.core.machine.interpreter import is_environment, is_python, python_in
from cudafix.core.machine.runners import CONDAS, RUNNERS, Found, Surroundings, activate_conda
from cudafix.core.model.fact import Absent
from cudafix.core.system.reading import find_program, read_text, real
from cudafix.core.system.shell_script import COMPUTED, expand, simple_commands

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
_WRAPPERS = frozenset(
    "command exec time timeout nice ionice nohup setsid stdbuf sudo taskset numactl xvfb-run "
    "srun sbatch mpirun mpiexec nsys ncu compute-sanitizer strace gdb".split()
)
_SCRIPT_BYTES = 1 << 16
_MOST_SCRIPTS = 16  # they can call themselves
_MOST_WRAPPERS = 100


@dataclass
class Launch(Surroundings):
    _scripts_read: int = 0
    _wrappers_seen: int = 0

    def follow(self, argv: Sequence[str]) -> Found:
        argv = self._assign(argv)
        if not argv:
            return None
        if handler := self._handler(argv[0]):
            self._wrappers_seen += 1
            return handler(argv[1:]) if self._wrappers_seen < _MOST_WRAPPERS else None
        program = find_program(argv[0], self.environ, self.cwd)
        if program is None:
            return None
        if is_python(program):
            self.because = self.because or "the command runs it"
            return program
        return self._script(program) or self._beside(argv[0], program)

    def _handler(self, word: str) -> Callable[[Sequence[str]], Found] | None:
        name = os.path.basename(word)
        if name in _SHELLS:
            return self._shell
        if name in _WRAPPERS:
            return self._wrapped
        if name in RUNNERS:
            return partial(RUNNERS[name], self)
        return self._env if name == "env" else None

    def _assign(self, words: Sequence[str]) -> Sequence[str]:
        """Applies the leading NAME=value words, and returns the rest."""
        while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
            if COMPUTED not in assignment[2]:
                self.environ[assignment[1]] = assignment[2]
            words = words[1:]
        return words

    def _env(self, arguments: Sequence[str]) -> Found:
        while arguments and arguments[0].startswith("-"):
            option, *arguments = arguments
            if option in ("-u", "--unset") and arguments:
                self.environ.pop(arguments.pop(0), None)
            elif option in ("-C", "--chdir") and arguments:
                self.cwd = self.path(arguments.pop(0))
            elif option in ("-i", "-", "--ignore-environment"):
                self.environ.clear()
        return self.follow(arguments)

    def _wrapped(self, arguments: Sequence[str]) -> Found:
        """Wrappers' options are many, so look for the first word that leads somewhere."""
        for position, word in enumerate(arguments):
            if self._handler(word):
                return self.follow(arguments[position:])
            if word.endswith((".sh", ".sbatch", ".slurm")):  # sbatch needs no execute bit
                return self._shell([word])
            if not _ASSIGNMENT.fullmatch(word) and (found := self.follow([word])):
                return found
        return None

    def _read_script(self, path: Path) -> str:
        text = read_text(path, _SCRIPT_BYTES)
        if text.startswith("\x7fELF"):
            return ""
        self._scripts_read += 1
        return text if self._scripts_read <= _MOST_SCRIPTS else ""

    def _script(self, program: Path) -> Found:
        first, _, rest = self._read_script(program).partition("\n")
        if not first.startswith("#!"):
            return None
        interpreter, prefix = first[2:].split(), real(program).parent.parent
        # pip and uv start a script through sh where its Python's path is long or has spaces.
        if rest.startswith("'''exec'") and is_environment(prefix):
            self.because = self.because or f"{program.name} is installed in it"
            return python_in(prefix)
        if _SHELLS.intersection(map(os.path.basename, interpreter[:2])):
            return self._shell_text(rest)
        earlier = self.because
        found = self.follow(interpreter)
        self.because = earlier or (f"the first line of {program.name} names it" if found else "")
        return found

    def _beside(self, word: str, program: Path) -> Found:
        prefix = program.parent.parent
        if "/" not in word or program.parent.name != "bin" or not is_environment(prefix):
            return None
        self.because = f"{program.name} is installed in it"
        return python_in(prefix)

    def _shell(self, arguments: Sequence[str]) -> Found:
        inline = False
        for before, word in zip(["", *arguments], arguments, strict=False):
            if re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word):
                inline = True
            elif not word.startswith(("-", "+")) and not re.fullmatch(r"[-+][a-z]*[oO]", before):
                return self._shell_text(word if inline else self._read_script(self.path(word)))
        return None

    def _shell_text(self, text: str) -> Found:
        for unexpanded in simple_commands(text):
            words = [expand(word, self.environ) for word in unexpanded]
            activated = self._activation(words)
            if isinstance(activated, Absent):
                return activated
            if activated or self._builtin(words) or words[1:3] == ["-m", "venv"]:
                continue
            before = dict(self.environ), self.cwd, self.because
            if found := self.follow(words):
                return found
            self.environ, self.cwd, self.because = before  # what a command sets ends with it
        return None

    def _activation(self, words: list[str]) -> Found:
        match words:
            case ["source" | ".", script] if script.endswith("bin/activate"):
                return self.activate(self.path(script).parent.parent, "the command activates it")
            case ["source" | ".", script, name] if script.endswith("activate"):
                return activate_conda(self, name)
            case [conda, "activate", *rest] if conda in CONDAS:
                return activate_conda(self, rest[-1] if rest else "base")
            case _:
                return None

    def _builtin(self, words: list[str]) -> bool:
        """Applies a command that changes the shell itself."""
        match words:
            case ["cd", folder]:
                self.cwd = self.path(folder) if os.path.isdir(self.path(folder)) else self.cwd
            case ["export", *assignments]:
                self._assign([word for word in assignments if "=" in word])
            case ["unset", *names]:
                for name in names:
                    self.environ.pop(name, None)
            case _ if all(map(_ASSIGNMENT.fullmatch, words)):
                self._assign(words)
            case _:
                return False
        return True
