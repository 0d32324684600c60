"""Package folders that are links out of the environment, as people make to save quota."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from cudafix.core.model.snapshot import Package, Target
from cudafix.core.system.reading import read_text, real

_SHARED_BY_WHEELS = ("nvidia",)


def linked_folders(target: Target, packages: Iterable[Package]) -> dict[str, Path]:
    """By the name of the package, where its files really lie."""
    site = target.install_folder
    links = dict(_links_out_of(site, target.prefix)) if site else {}
    found: dict[str, Path] = {}
    for package in packages if links else ():
        if package.metadata_folder.parent == site:
            record = "\n" + read_text(package.metadata_folder / "RECORD")
            if own := [to for link, to in links.items() if f"\n{link}/" in record]:
                found[package.name] = own[0]
    return found


def _links_out_of(site: Path, prefix: Path) -> Iterator[tuple[str, Path]]:
    inside = (real(site), real(prefix))
    for below in ("", *_SHARED_BY_WHEELS):
        try:
            links = [entry.name for entry in os.scandir(site / below) if entry.is_symlink()]
        except OSError:
            continue
        for name in links:
            destination = real(site / below / name)
            if os.path.isdir(destination) and not any(map(destination.is_relative_to, inside)):
                yield os.path.join(below, name), destination
