"""Reading the arguments of an installer."""

import re
from collections.abc import Iterator, Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cudafix.core.model.command import InstallCommand, Tool, Wanted
from cudafix.core.model.plan import Argv, Effects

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
    --color --package --optional --manifest-path --root-prefix""".split()
)


def verb_of(arguments: Argv) -> tuple[str, Argv]:
    """The first word that is no option, and all that follows it."""
    position = 0
    while position < len(arguments) and arguments[position].startswith("-"):
        position += 2 if arguments[position] in _TAKES_VALUE else 1
    return "".join(arguments[position : position + 1]), arguments[position + 1 :]


def option(arguments: Sequence[str], *names: str) -> str:
    """The value of the first of these options."""
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        if name in names:
            return value if equals else following
    return ""


def own_words(arguments: Argv) -> Argv:
    """What follows the program of `TOOL run` is that program's, and not the tool's."""
    verb, rest = verb_of(arguments)
    if verb != "run":
        return arguments
    for position in range(len(arguments) - len(rest), len(arguments)):
        word, is_value = arguments[position], arguments[position - 1].startswith("-")
        is_program = word.endswith(".py") or re.fullmatch(r"python[\d.]*", word)
        if is_program or not (word.startswith("-") or is_value):
            return arguments[:position]
    return arguments


def any_install(program: str, arguments: Argv) -> InstallCommand:
    """One of which no more is known than that it changes packages."""
    return InstallCommand(Tool.OTHER, Effects(program), arguments)


def pip_install(tool: Tool, program: str, arguments: Argv) -> InstallCommand:
    """One that takes pip's arguments, as uv does too."""
    pairs = list(options(arguments))
    flags = frozenset(name for name, _ in pairs if name)
    wanted = tuple(
        parse_wanted(value, editable=bool(name))
        for name, value in pairs
        if value and name in ("", "-e", "--editable")
    )
    files = [value for name, value in pairs if name in ("-r", "--requirement", "--requirements")]
    effects = Effects(
        program,
        (*(each.text for each in wanted), *(f"-r {file}" for file in files)),
        resolves="--no-deps" not in flags,
        reinstalls=bool(flags & {"--force-reinstall", "--reinstall"}),
    )
    index = (word for pair in pairs if pair[0] in _INDEX_OPTIONS for word in pair if word)
    return InstallCommand(tool, effects, arguments, wanted, tuple(files), flags, tuple(index))


def options(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each of pip's or uv's options with its value; a positional argument has an empty option."""
    words = iter(arguments)
    for word in words:
        if word in _TAKES_VALUE:
            yield word, next(words, "")
        elif word.startswith("--"):
            name, _, value = word.partition("=")
            yield name, value
        elif word.startswith("-"):
            yield (word[:2], word[2:]) if word[:2] in _TAKES_VALUE else (word, "")
        else:
            yield "", word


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
