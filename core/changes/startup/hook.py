"""Applies this environment's saved variables when its Python starts.

It runs at every start of Python 3.8 or later, so it imports only what is loaded by then.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Both are given at the end of the installed copy.
EDITS: "list[tuple[str, str, str, list[str | None]]]" = []
KEY = ""  # in the names of the variables that activation leaves

LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")
before: "dict[str, str | None]" = {}  # the value that each edited variable had at the start


def start() -> None:
    if before:  # a venv's .pth files are read twice
        return
    for name, action, value, when in EDITS:
        current = os.environ.get(name)
        new = _edited(name, current, action, expand(value), when)
        if new != current:
            before.setdefault(name, current)
            _assign(name, new)
    _correct_import_path()
    if any(name in before for name in LOADER_VARIABLES):
        _watch_loading()


def restore() -> None:
    for name, value in before.items():
        _assign(name, value)


def expand(value: str) -> str:
    return sys.prefix + value[len("$PREFIX") :] if value.startswith("$PREFIX/") else value


def _assign(name: str, value: "str | None") -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _edited(
    name: str, current: "str | None", action: str, value: str, when: "list[str | None]"
) -> "str | None":
    if action in ("set", "unset"):
        if current not in [each and expand(each) for each in when]:
            return current
        return value if action == "set" else None
    entries = (current or "").split(":")
    others = [entry for entry in entries if entry and entry != value]
    if action == "remove":
        return (":".join(others) or None) if value in entries else current
    # What has been put ahead since activation is the user's later choice.
    activated = os.environ.get(f"_CUDAFIX_{name}_{KEY}_NEW", "x")[1:].split(":")
    if value in entries and (action == "append" or value in activated):
        return current
    return ":".join([value, *others] if action == "prepend" else [*others, value])


def _correct_import_path() -> None:
    """Python has read these two variables already."""
    kept = os.environ.get("PYTHONPATH", "").split(":")
    started_with = (before.get("PYTHONPATH") or "").split(":")
    gone = [os.path.abspath(entry) for entry in started_with if entry and entry not in kept]
    if "PYTHONNOUSERSITE" in before and os.environ.get("PYTHONNOUSERSITE"):
        import site

        site.ENABLE_USER_SITE = False
        gone.append(site.getusersitepackages())
    sys.path[:] = [entry for entry in sys.path if entry not in gone]


def _watch_loading() -> None:
    """So has the dynamic loader, so libraries are opened by their paths, when first wanted."""
    machinery = sys.modules["_frozen_importlib_external"]
    create = machinery.ExtensionFileLoader.create_module
    started_with = {name: before.get(name, os.environ.get(name)) for name in LOADER_VARIABLES}
    edited = {name: os.environ.get(name) for name in LOADER_VARIABLES}
    preloader: list[Any] = []

    def preload() -> "Any":
        if not preloader:
            preloader.append(__import__("_cudafix_preload").Preloader(started_with, edited))
        return preloader[0]

    def create_module(loader: "Any", spec: object) -> object:
        if "/lib-dynload/" in loader.path:
            return create(loader, spec)
        return preload().opening(loader.path, lambda: create(loader, spec))

    class CtypesWatcher:
        @staticmethod
        def find_spec(name: str, path: object = None, target: object = None) -> "Any":
            if name in ("ctypes", "ctypes.util"):
                return preload().patching(machinery.PathFinder.find_spec(name, path, target))

    machinery.ExtensionFileLoader.create_module = create_module
    sys.meta_path.insert(0, CtypesWatcher)
    for name in ("ctypes", "ctypes.util"):
        if name in sys.modules:
            preload().patch(sys.modules[name])
