"""Loads libraries as if this process had been started with the saved loader variables.

The dynamic loader reuses a loaded library that has the right soname. So the right copy is opened
by its path just before a module that wants it. Runs on Python 3.8 or later, with no dependencies.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from importlib.machinery import ModuleSpec
    from typing import Any

# Both are given at the end of the installed copy.
WANTED: dict[str, list[str]] = {}  # for each file that was there: the names to load before it
COPIES: dict[str, str] = {}  # for a name that a removed folder hid: the right copy

LIBRARY_NAME = rb"lib[\w+-][\w.+-]{0,99}?\.so[\d.]*(?=\0)"
_NOT_FOUND = ": cannot open shared object file"


class Preloader:
    def __init__(self, before: Mapping[str, str | None], after: Mapping[str, str | None]) -> None:
        self._old_path = _entries(before["LD_LIBRARY_PATH"])
        self._new_path = _entries(after["LD_LIBRARY_PATH"])
        added = set(_entries(after["LD_PRELOAD"])) - set(_entries(before["LD_PRELOAD"]))
        self._preloads = {os.path.basename(file): file for file in added}
        self._tried: set[str] = set()

    def opening(self, file: str, open_it: Callable[[], Any]) -> Any:
        """Loads what `file` is known to want, and then whatever the loader says that it lacks."""
        for name in _wanted_by(file):
            self._load(name)
        while True:
            try:
                return open_it()
            except (ImportError, OSError) as error:
                name, found, _ = str(error).partition(_NOT_FOUND)
                if not (found and self._load(name)):
                    raise

    def patching(self, spec: ModuleSpec | None) -> ModuleSpec | None:
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                self.patch(module)

            loader.exec_module = exec_module
        return spec

    def patch(self, module: Any) -> None:
        if module.__name__ == "ctypes.util":
            find = module.find_library
            module.find_library = lambda name: self._find(name) or find(name)
            return
        dlopen = module._dlopen

        def open_library(name: Any, *mode: int) -> Any:
            text = os.fsdecode(name) if name else ""
            file = text if "/" in text or _is_loaded(text) else self._locate(text)
            if not file:
                return dlopen(name, *mode)
            return self.opening(file, lambda: dlopen(file, *mode))

        module._dlopen = open_library

    def _locate(self, name: str) -> str | None:
        """Where the saved variables lead, unless the loader gets there by itself."""
        now, then = _first(self._new_path, name), _first(self._old_path, name)
        moved = (now or _expand(COPIES.get(name, ""))) if now != then else None
        return self._preloads.get(name) or moved

    def _load(self, name: str) -> bool:
        file = None if name in self._tried or "/" in name else self._locate(name)
        self._tried.add(name)
        if not file or _is_loaded(name):
            return False
        mode = os.RTLD_GLOBAL if name in self._preloads else os.RTLD_LOCAL
        try:
            self.opening(file, lambda: __import__("_ctypes").dlopen(file, mode))
        except OSError:
            return False  # the module that wants it reports the failure, if it is one
        return True

    def _find(self, stem: str) -> str | None:
        for folder in self._new_path:
            if folder not in self._old_path and os.path.isdir(folder):
                names = (name for name in os.listdir(folder) if name.startswith(f"lib{stem}.so"))
                name = min(names, key=len, default="")
                if name:
                    return self._locate(name)
        return None


def _wanted_by(file: str) -> list[str]:
    relative = "$PREFIX" + file[len(sys.prefix) :] if file.startswith(f"{sys.prefix}/") else file
    if relative in WANTED or "/" not in file:
        return WANTED.get(relative, [])
    import mmap
    import re

    try:
        with open(file, "rb") as opened:
            data = mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ)
    except (OSError, ValueError):
        return []
    with data:
        # A huge library is mostly GPU code, and its names come first.
        names = re.compile(LIBRARY_NAME).findall(data, 0, 32 << 20)
    return [name.decode() for name in names]


def _is_loaded(name: str) -> bool:
    try:
        __import__("_ctypes").dlopen(name or None, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _entries(value: str | None) -> list[str]:
    return [entry for entry in (value or "").split(":") if entry]


def _first(folders: list[str], name: str) -> str | None:
    files = (os.path.join(folder, name) for folder in folders)
    return next(filter(os.path.isfile, files), None)


def _expand(path: str) -> str:
    return path.replace("$PREFIX", sys.prefix, 1)
