"""The output of a Jupyter notebook's cells, each line where it stands in the file."""

import json
import re
from collections.abc import Iterator

from cudafix.core.model.errors import BadInput

_OPENING = re.compile(r'\ufeff?\s*\{\s*"(?:cells|metadata|nbformat(?:_minor)?)"\s*:')
_OUTPUT = ("cells", "outputs")
_SHOWN = {(*_OUTPUT, "text"), (*_OUTPUT, "traceback"), (*_OUTPUT, "data", "text/plain")}


def is_notebook(opening: str) -> bool:
    return _OPENING.match(opening) is not None and ('"cells"' in opening or '"nbformat"' in opening)


def notebook_output(document: str) -> str:
    """Code and prose are blanked: they mention errors that did not happen.

    Several lines of output on one line of the file are parted by carriage returns.
    """
    try:
        strings = list(_strings(json.loads(document.lstrip("\ufeff"), object_pairs_hook=tuple), ()))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"is a damaged notebook: {error}") from None
    decoder = json.JSONDecoder()
    parts = []
    position = 0
    for shown in strings:
        start = document.index('"', position)
        parts.append("\n" * document.count("\n", position, start))
        position = decoder.raw_decode(document, start)[1]
        if shown:
            parts.append(shown.removesuffix("\n").replace("\n", "\r") + "\r")
    if not any(part.strip() for part in parts):
        raise BadInput("is a notebook with no output: run its cells and save it")
    return "".join(parts).replace("\r\n", "\n") + "\n"


def _strings(value: object, keys: tuple[str, ...]) -> Iterator[str]:
    """What to show for every string of the document, keys included, in the file's order."""
    if isinstance(value, str):
        is_command = keys == ("cells", "source") and value.startswith(("!", "%"))
        yield value if keys in _SHOWN else value.partition("\n")[0] if is_command else ""
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, keys)
    elif isinstance(value, tuple):  # an object, as pairs
        fields = dict(value)
        for key, item in value:
            yield ""
            if key == "evalue" and isinstance(item, str) and not fields.get("traceback"):
                yield f"{fields.get('ename')}: {item}"
            else:
                yield from _strings(item, (*keys, key))
