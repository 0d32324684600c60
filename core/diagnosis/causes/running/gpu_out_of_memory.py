"""The rule for a GPU that is out of memory: its figures say what kind of shortage it is."""

import re
from dataclasses import replace

from cudafix.core.diagnosis.reading import Reading, Setting
from cudafix.core.diagnosis.signatures import compiled
from cudafix.core.model.units import human_size

_FIGURES = {
    "requested_bytes": r"(?:(?:tried|trying|fail) to allocate|allocating) {figure:size}",
    "total_bytes": r"total capacit?y of {figure:size}|{second:size} total capacity",
    "free_bytes": r"{figure:size} (?:is )?free",
    "allocated_bytes": r"{figure:size} (?:is allocated by|already allocated)",
    "reserved_unused_bytes": r"{figure:size} is reserved by PyTorch but unallocated",
    "reserved_bytes": r"{figure:size} reserved in total",
}
_FREE_AT_START = re.compile(r"\(([\d.]{1,12})/([\d.]{1,12}) GiB\) on startup")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)[. ]*([KMGT]?)", re.IGNORECASE)


def gpu_memory(reading: Reading, setting: Setting) -> Reading:
    figures = _figures(setting.match.before(100) + setting.match.message + setting.match.after(700))
    reading = reading.with_fields(**{name: str(size) for name, size in figures.items()})
    shown = {name.removesuffix("_bytes"): human_size(size) for name, size in figures.items()}
    titles = (
        "The GPU ran out of memory: {requested} was asked for, and {free} of {total} was free",
        "The GPU has only {free} of {total} free",
        "The GPU ran out of memory when {requested} was asked for",
    )
    return replace(reading, titles=titles, explanation=_shortage(figures)).with_fields(**shown)


def _figures(text: str) -> dict[str, int]:
    figures = {}
    for name, pattern in _FIGURES.items():
        if found := compiled(pattern).search(text):
            figures[name] = _bytes(found[found.lastgroup or 0])
    if start := _FREE_AT_START.search(text):
        figures |= {"free_bytes": _bytes(f"{start[1]} G"), "total_bytes": _bytes(f"{start[2]} G")}
    reserved = figures.pop("reserved_bytes", 0)
    if reserved and "allocated_bytes" in figures:
        figures["reserved_unused_bytes"] = max(reserved - figures["allocated_bytes"], 0)
    return figures


def _bytes(size: str) -> int:
    parts = _SIZE.match(size)
    power = " KMGT".index(parts[2].upper() or " ") if parts else 0
    return int(float(parts[1]) * (1 << 10 * power)) if parts else 0


def _shortage(figures: dict[str, int]) -> str:
    total, requested = figures.get("total_bytes", 0), figures.get("requested_bytes", 0)
    unused = figures.get("reserved_unused_bytes", 0)
    if not total:
        return ""
    if requested > total / 2:
        return "One allocation alone takes most of the GPU or more, so look at that tensor's shape."
    own = figures.get("allocated_bytes", 0) + unused
    others = total - figures.get("free_bytes", total) - own
    if others > total / 4 and (own or not requested):
        return "Much of the memory is held elsewhere, most likely by another process."
    if unused > max(requested, total / 20):
        return f"{human_size(unused)} is reserved but unused, so the memory is fragmented."
    return "The job's own tensors fill the GPU." if own > total / 2 else ""
