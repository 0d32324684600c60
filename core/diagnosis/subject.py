"""Which package a match is about."""

import re

from packaging.utils import canonicalize_name

from cudafix.core.diagnosis.match import Match
from cudafix.core.model.snapshot import Snapshot

_IN_SITE_PACKAGES = re.compile(r"(?:site|dist)-packages[/\\]+(?:[\w.+-]+\.egg[/\\]+)?(\w+)")
_FRAME = re.compile(r"File \"?[^\"]{0,300}?(?:site|dist)-packages[/\\]+(\w+)")
_IMPORT = re.compile(
    r"\b(?:from ([a-zA-Z][\w.]*) import [\w*, ]+|import ([\w.]+)(?: as \w+)?)"
    r"(?: # .{0,80}?)?(?: [~^]+)? \w+Error: "
)
_BUILDING = re.compile(
    r"(?:pip-install-\w+[/\\]+|sdists-v\d+[/\\]+\w+[/\\]+|Building (?:wheel|editable) for "
    r"|Collecting |(?:Processing|Obtaining) (?:\S*/)?)(?!git\+)([A-Za-z][\w.-]*?)"
    r"(?:_[0-9a-f]{32})?(?![\w.-])"
)
_UV_HINT = re.compile(r"likely indicates that `([A-Za-z][\w.-]*)")
_MACHINERY = frozenset({"pip", "setuptools", "pkg_resources", "wheel", "IPython", "nvidia"})


def package_being_built(match: Match) -> str:
    names = _BUILDING.findall(match.before(20_000) + match.message)
    names += _UV_HINT.findall(match.after(400))
    return canonicalize_name(names[-1]) if names else ""


def module_of_binary(binary: str) -> str:
    """flash_attn_2_cuda for its .so, and vllm for vllm/_C.abi3.so."""
    tops = _IN_SITE_PACKAGES.findall(binary)
    return str(tops[-1]) if tops else re.split(r"[/\\]", binary)[-1].partition(".")[0]


def importing_module(match: Match) -> str:
    """The innermost installed package in the traceback that ends at this match."""
    traceback = match.before().rpartition("Traceback (most")[2]
    modules = [module for module in _FRAME.findall(traceback) if module not in _MACHINERY]
    return str(modules[-1]) if modules else ""


def imported_module(match: Match) -> str:
    """What the failing line of the traceback imports."""
    statements = _IMPORT.findall(match.before(300))
    return "".join(statements[-1]) if statements else ""


def package_of_module(module: str, machine: Snapshot | None) -> str:
    """Empty where only a guess could be made."""
    from cudafix.core.data.recipes import recipe_of_module

    top = module.partition(".")[0]
    extensions = machine.extensions if machine else ()
    owners = [each.package for each in extensions if each.module.partition(".")[0] == top]
    if owners and owners[0]:
        return owners[0]
    recipe = recipe_of_module(module)
    return recipe.name if recipe else ""
