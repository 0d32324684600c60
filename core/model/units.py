"""Quantities as people read them."""

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def human_size(count: float) -> str:
    power = min(max(int(count).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    amount = count / 1024**power
    return f"{amount:.{1 if power and amount < 10 else 0}f} {_UNITS[power]}"
