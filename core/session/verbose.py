"""The same command, asked to say why it fails."""

from collections.abc import Mapping
from pathlib import PurePath

from cudafix.core.model.plan import Argv

VERBOSE_VARIABLES: Mapping[str, str] = {
    "CUDA_LAUNCH_BLOCKING": "1",
    "NCCL_DEBUG": "INFO",
    "PYTHONFAULTHANDLER": "1",
    "PYTHONUNBUFFERED": "1",
    "TORCHVISION_WARN_WHEN_EXTENSION_LOADING_FAILS": "1",
    "VERBOSE": "1",
}
_QUIET = {"-q", "-qq", "-qqq", "--quiet"}
_INSTALLERS = {"pip", "uv", "poetry", "conda", "mamba", "micromamba"}
_INSTALLING = {"install", "wheel", "sync", "add"}


def is_installer(argv: Argv) -> bool:
    return _verb_position(argv) is not None


def installs(argv: Argv) -> bool:
    """Also inside `bash -c`, or through setup.py, where there is no place to add -v."""
    from cudafix.core.machine.builds.command import parse_install

    return is_installer(argv) or parse_install(argv) is not None


def verbose_command(argv: Argv) -> Argv:
    position = _verb_position(argv)
    if position is None:
        return argv
    loud = (*argv[: position + 1], "-v", *argv[position + 1 :])
    return tuple(word for word in loud if word not in _QUIET)


def _verb_position(argv: Argv) -> int | None:
    previous = ""
    for position, word in enumerate(argv):
        if word in _INSTALLING and previous in _INSTALLERS:
            return position
        if not word.startswith("-"):
            previous = PurePath(word).name.rstrip("0123456789.")
    return None
