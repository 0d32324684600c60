"""A fix as a shell script, which changes the active environment of whoever runs it."""

import re
import shlex
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from cudafix.core.changes.export.portable import (
    ASK_PREFIX,
    ASK_SITE,
    MARK,
    SECRET,
    Portable,
    Shell,
    comment,
    quote,
)
from cudafix.core.changes.saved_variables import portable_hook
from cudafix.core.model.plan import Plan
from cudafix.core.model.snapshot import EnvironmentKind, Target
from cudafix.core.model.variables import VariableEdit

_ABOUT = "# It stops at the first failure. Unlike cudafix, it saves nothing for undo."
_SITE_BELOW_PREFIX = {"below": '"${site#"$prefix"}"'}
_PLACES = {
    "prefix": f'$("$python" -c {shlex.quote(ASK_PREFIX)})',
    "site": f'$("$python" -c {shlex.quote(ASK_SITE)})',
    "cache": "${XDG_CACHE_HOME:-$HOME/.cache}/cudafix",
    "project": "$PWD  # run this script in the project's folder",
}


def python_word(target: Target | None, cwd: Path | None) -> str:
    """With none active, an environment inside the project is looked for in the same place."""
    if target is None or target.kind is EnvironmentKind.SYSTEM:
        return "python3"
    active = "VIRTUAL_ENV" if target.kind is EnvironmentKind.VENV else "CONDA_PREFIX"
    otherwise = ":?activate the environment, or set CUDAFIX_PYTHON to its Python"
    if cwd and target.prefix.is_relative_to(cwd):
        otherwise = f":-$PWD/{shlex.quote(str(target.prefix.relative_to(cwd)))}"
    return f"${{{active}{otherwise}}}/bin/python"


def body(plan: Plan, portable: Portable) -> Iterator[str]:
    for step in plan.steps:
        yield from ("", *comment(portable.mark(step.title)), *Shell(portable, {}).lines(step))


def whole(python: str, bodies: Sequence[list[str]], edits: Sequence[VariableEdit]) -> str:
    lines = [line for each in bodies for line in ("", *each)]
    if edits:
        check, hook = _hook(edits)
        lines = [check, *lines, "", "# Make the variables last, however Python is started", *hook]
    commands = "\n".join(line for line in lines if not line.startswith("#"))
    used = set(re.findall(r'"\$(\w+)"', commands))
    start = ["#!/bin/sh", _ABOUT, "set -e"]
    if used & {"python", "prefix", "site"}:
        start.append(f"python=${{CUDAFIX_PYTHON:-{python}}}")
    start += [f"{name}={value}" for name, value in _PLACES.items() if name in used]
    secrets = dict.fromkeys(SECRET.findall(commands))
    start += [f': "${{{name}:?set it: no secret is saved in this script}}"' for name in secrets]
    return "\n".join([*start, *lines]) + "\n"


def _hook(edits: Sequence[VariableEdit]) -> tuple[str, list[str]]:
    """A line that refuses to overwrite variables saved earlier, and those that save ours."""
    texts = portable_hook(edits, Path("/no/prefix"))
    stamp = f"# Saved by the script {zlib.crc32(ascii(edits).encode()):08x}"
    first = f'"$site"/{next(iter(texts))}'
    refusal = "echo 'This environment has saved variables already: run cudafix in it.' >&2"
    check = f"if [ -e {first} ] && ! grep -qx '{stamp}' {first}; then\n  {refusal}\n  exit 1\nfi"
    lines = []
    for name, text in texts.items():
        path = f'"$site"/{name}'
        lines.append(f"echo '{stamp}' > {path}")
        # The hook finds its own environment, which so may be moved.
        text = re.sub(r"""(?<=['"])@cudafix.prefix@/""", "$PREFIX/", text)
        text = re.sub(r"""(?<=['"])@cudafix.site@/""", "$PREFIX@cudafix.below@/", text)
        for marked, group in groupby(text.splitlines(), lambda line: bool(MARK.search(line))):
            passage = "\n".join(group)
            if marked:
                lines.append(f"printf '%s\\n' {quote(passage, _SITE_BELOW_PREFIX)} >> {path}")
            else:
                lines.append(f"cat >> {path} <<'END_OF_FILE'\n{passage}\nEND_OF_FILE")
    return check, lines
