"""What a pip, uv or setup.py command installs, read from its arguments alone."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import pairwise, takewhile
from pathlib import PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cudafix.core.model.plan import Argv
from cudafix.core.system.shell_script import simple_commands

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)
_REDIRECTION = re.compile(r"\d?[<>](?!=)")
_PIP = re.compile(r"pip[\d.]*")
_PYTHON = re.compile(r"python[\d.]*t?")
_SHELLS = frozenset({"sh", "bash", "dash", "zsh"})
# Programs that run the rest of their arguments as a command.
_LAUNCHERS = frozenset(
    "env nice nohup time timeout stdbuf srun conda mamba micromamba poetry pixi uv".split()
)
_SETUP_VERBS = frozenset({"install", "develop", "build", "build_ext", "bdist_wheel"})
SOURCE_ARCHIVES = (".tar.gz", ".tgz", ".tar.bz2", ".zip")
_INDEX_OPTIONS = frozenset(
    "-i --index-url --extra-index-url -f --find-links --trusted-host --no-index".split()
)
_TAKES_VALUE = (_INDEX_OPTIONS - {"--no-index"}) | frozenset(
    """-r --requirement --requirements -c --constraint --constraints -e --editable -t --target
    -C --config-settings --config-setting -p --python -w --wheel-dir -P --upgrade-package --root
    --prefix --src --platform --python-version --python-platform --implementation --abi --proxy
    --no-binary --only-binary --upgrade-strategy --progress-bar --root-user-action --report --log
    --cache-dir --timeout --retries --cert --client-cert --exists-action --use-feature --group
    --use-deprecated --global-option --build-option --install-option --keyring-provider --extra
    --index --default-index --index-strategy --torch-backend --reinstall-package --refresh-package
    --no-build-isolation-package --override --overrides --build-constraint --build-constraints
    --resolution --prerelease --exclude-newer --link-mode --directory --project --config-file
    --color --package --optional""".split()
)


class Tool(str, Enum):
    PIP = "pip"
    UV_PIP = "uv pip"
    UV_PROJECT = "uv"  # uv sync and uv add
    SETUP_PY = "setup.py"


@dataclass(frozen=True)
class Wanted:
    """One thing that a command names."""

    text: str
    name: str = ""  # canonical; empty where only a place is given
    specifier: SpecifierSet = field(default_factory=SpecifierSet)
    location: str = ""  # a folder, an archive or a URL
    editable: bool = False


@dataclass(frozen=True)
class InstallCommand:
    argv: Argv
    tool: Tool
    wanted: tuple[Wanted, ...] = ()
    requirement_files: tuple[str, ...] = ()
    flags: frozenset[str] = frozenset()  # the options given, without their values
    index_options: Argv = ()
    variables: Mapping[str, str] = field(default_factory=dict)  # that the command itself sets
    in_script: bool = False  # inside `sh -c`, where arguments cannot be added
    folder: str = ""  # that the script changes to first

    def isolated(self, environ: Mapping[str, str]) -> bool:
        """Whether packages are built in a temporary environment, without the user's torch."""
        if self.tool is Tool.SETUP_PY or self.flags & {
            "--no-build-isolation",
            "--no-build-isolation-package",
        }:
            return False
        variables = {**environ, **self.variables}
        if self.tool is Tool.PIP:
            # pip reads this variable backwards: a false value turns isolation off.
            value = variables.get("PIP_NO_BUILD_ISOLATION", "")
            return value.lower() not in ("0", "false", "no", "off")
        value = variables.get("UV_NO_BUILD_ISOLATION", "")
        return value.lower() not in ("1", "true", "yes", "on")


def parse_install(argv: Sequence[str]) -> InstallCommand | None:
    """None for a command that neither installs nor builds a package."""
    script = _script_of(argv)
    found = _parse_script(script) if script else _parse_words(tuple(argv))
    if found is None:
        return None
    return replace(found, argv=tuple(argv), variables=assigned_by(argv), in_script=bool(script))


def parse_wanted(text: str, editable: bool = False) -> Wanted:
    """One argument of an install command, or one line of a requirements file."""
    if not text.endswith((".whl", *SOURCE_ARCHIVES)) or " @ " in text:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            pass
        else:
            if requirement.url or not editable:
                name = canonicalize_name(requirement.name)
                return Wanted(text, name, requirement.specifier, requirement.url or "", editable)
    egg = re.search(r"[#&]egg=([\w.-]+)", text)
    location = re.sub(r"\[[\w ,.-]*\]$", "", text)
    return Wanted(
        text, canonicalize_name(egg[1]) if egg else "", SpecifierSet(), location, editable
    )


def assigned_by(argv: Sequence[str]) -> dict[str, str]:
    """The variables that any command sets itself, through `env` or in a shell's script."""
    commands = simple_commands(script) if (script := _script_of(argv)) else [list(argv)]
    assigned = {}
    for words in commands:
        leading = words[1:] if words[:1] in (["env"], ["export"]) else words
        for word in takewhile(_ASSIGNMENT.fullmatch, leading):
            name, _, value = word.partition("=")
            assigned[name] = value
    return assigned


def reassigned(argv: Argv, values: Mapping[str, str]) -> Argv:
    """`argv` with other values for variables that it sets itself."""
    script = changed = _script_of(argv)
    for name, value in values.items():
        if script:
            word = rf"""\b{name}=(?:'[^']*'|"[^"]*"|[^\s;&|)'"])*"""
            changed = f"{name}={shlex.quote(value)}".join(re.split(word, changed))
        else:
            argv = tuple(f"{name}={value}" if w.startswith(f"{name}=") else w for w in argv)
    return tuple(changed if word == script else word for word in argv)


def _script_of(argv: Sequence[str]) -> str:
    if argv and PurePosixPath(argv[0]).name in _SHELLS:
        for option, script in pairwise(argv[1:]):
            if re.fullmatch(r"-[a-z]*c", option):
                return script
    return ""


def _parse_script(script: str) -> InstallCommand | None:
    """The script's last install command: the earlier ones usually bring its build tools."""
    found, folder = None, ""
    for words in simple_commands(script):
        argv = tuple(takewhile(lambda word: not _REDIRECTION.match(word), words))
        if argv[:1] == ("cd",) and len(argv) == 2:
            folder = str(PurePosixPath(folder, argv[1]))
        elif command := _parse_words(argv):
            found = replace(command, folder=folder)
    return found


def _parse_words(argv: Argv) -> InstallCommand | None:
    if not argv:
        return None
    launched = PurePosixPath(argv[0]).name in _LAUNCHERS or _ASSIGNMENT.fullmatch(argv[0])
    for start in range(len(argv) if launched else 1):
        if found := _installer_at(argv[start:]):
            tool, arguments = found
            return _with_arguments(InstallCommand(argv, tool), arguments)
    return None


def _installer_at(words: Argv) -> tuple[Tool, Argv] | None:
    """The tool that `words` start with, and the arguments that say what to install."""
    program, rest = PurePosixPath(words[0]).name, words[1:]
    if _PYTHON.fullmatch(program):
        while rest and re.fullmatch(r"-[BEIOPSqsu]+", rest[0]):
            rest = rest[1:]
        if rest[:1] == ("-m",) and rest[1:2] in (("pip",), ("uv",)):
            return _installer_at(rest[1:])
        if rest and PurePosixPath(rest[0]).name == "setup.py" and _SETUP_VERBS & set(rest):
            return Tool.SETUP_PY, (f"{PurePosixPath(rest[0]).parent}/",)
        return None
    verb, arguments = _verb(rest)
    if _PIP.fullmatch(program) and verb in ("install", "wheel"):
        return Tool.PIP, arguments
    if program == "uv" and verb in ("add", "sync"):
        return Tool.UV_PROJECT, arguments if verb == "add" else ("./", *arguments)
    if program == "uv" and verb == "pip":
        verb, arguments = _verb(arguments)
        if verb == "install":
            return Tool.UV_PIP, arguments
    return None


def _verb(words: Argv) -> tuple[str, Argv]:
    position = 0
    while position < len(words) and words[position].startswith("-"):
        position += 2 if words[position] in _TAKES_VALUE else 1
    return (words[position], words[position + 1 :]) if position < len(words) else ("", ())


def _with_arguments(command: InstallCommand, arguments: Argv) -> InstallCommand:
    pairs = list(_options(arguments))
    index = [word for pair in pairs if pair[0] in _INDEX_OPTIONS for word in pair if word]
    return replace(
        command,
        wanted=tuple(
            parse_wanted(value, editable=bool(option))
            for option, value in pairs
            if value and option in ("", "-e", "--editable")
        ),
        requirement_files=tuple(
            value for option, value in pairs if option in ("-r", "--requirement", "--requirements")
        ),
        flags=frozenset(option for option, _ in pairs if option),
        index_options=tuple(index),
    )


def _options(arguments: Argv) -> Iterator[tuple[str, str]]:
    """Each option with its value; a positional argument has an empty option."""
    words = iter(arguments)
    for word in words:
        if word in _TAKES_VALUE:
            yield word, next(words, "")
        elif word.startswith("--"):
            option, _, value = word.partition("=")
            yield option, value
        elif word.startswith("-"):
            yield (word[:2], word[2:]) if word[:2] in _TAKES_VALUE else (word, "")
        else:
            yield "", word
