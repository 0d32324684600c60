"""How probes read a machine that may be broken: nothing here raises or waits for long."""

import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.version import InvalidVersion, Version

from cudafix.core.model.fact import Unknown
from cudafix.core.system.process import capture

_DEFAULT_SECONDS = 5.0
_LARGEST_FILE = 1 << 26
_LARGEST_KERNEL_FILE = 1 << 16


def read_bytes(path: Path | str, limit: int = _LARGEST_FILE, *, from_end: bool = False) -> bytes:
    """Empty for what is missing, unreadable or no regular file.

    A probe reads thousands of small files, and `open` costs three times what these calls do.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe must not block
    except (OSError, ValueError):
        return b""
    try:
        status = os.fstat(descriptor)
        if from_end and status.st_size > limit:
            os.lseek(descriptor, -limit, os.SEEK_END)
        size = status.st_size or _LARGEST_KERNEL_FILE  # those in /proc state no size
        return os.read(descriptor, min(size, limit)) if stat.S_ISREG(status.st_mode) else b""
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def read_text(path: Path | str, limit: int = _LARGEST_FILE) -> str:
    return read_bytes(path, limit).decode(errors="replace")


def read_settings(path: Path) -> dict[str, str]:
    """A file of `name = value` lines, such as pyvenv.cfg or os-release."""
    pairs = (line.partition("=") for line in read_text(path).splitlines())
    return {name.strip(): value.strip().strip("\"'") for name, equals, value in pairs if equals}


def names_in(folder: Path | str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def real(path: Path) -> Path:
    """Path.resolve, except that a loop of links or an impossible name is no error."""
    return path if "\0" in str(path) else Path(os.path.realpath(path))


def path_entries(value: str) -> list[Path]:
    return [Path(entry) for entry in dict.fromkeys(value.split(os.pathsep)) if entry]


def find_program(name: str, environ: Mapping[str, str], cwd: Path = Path()) -> Path | None:
    """What a shell would run. Links are kept: a venv's python is one."""
    folders = [""] if "/" in name else environ.get("PATH", os.defpath).split(os.pathsep)
    places = (os.path.join(cwd, folder, name) for folder in folders if name)
    found = next((p for p in places if os.path.isfile(p) and os.access(p, os.X_OK)), None)
    return Path(os.path.abspath(found)) if found else None


def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def deadline(environ: Mapping[str, str]) -> float:
    """Seconds that a program gets to describe itself."""
    chosen = environ.get("CUDAFIX_PROBE_SECONDS", "")
    return float(chosen) if chosen.isdecimal() and int(chosen) else _DEFAULT_SECONDS


def ask(argv: Sequence[str], environ: Mapping[str, str]) -> str | Unknown:
    """The output of a program that should answer at once, or why there is none."""
    answer = capture(argv, {**environ, "LC_ALL": "C"}, deadline(environ))
    if answer.problem:
        return Unknown(answer.problem)
    if answer.status != 0:
        complaint = answer.stderr.strip().rpartition("\n")[2][:200]
        return Unknown(f"{argv[0]} failed with status {answer.status}: {complaint}".rstrip(": "))
    return answer.stdout
