"""Programs that plans write out and run. Each stands alone, so a saved plan needs no cudafix."""

from importlib.resources import files


def script_text(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
