"""One JSON document on standard output, versioned and without secrets."""

import json
import sys
from typing import Any

from cudafix.core.cluster import pieces
from cudafix.core.system.redact import redact, redact_words
from cudafix.tui.output.console import Console

SCHEMA = 1


def print_json(document: dict[str, Any], one_line: bool = False) -> None:
    whole = {"schema": SCHEMA, **redacted(document)}
    text = pieces.one_line(whole) if one_line else json.dumps(whole, indent=2)
    # The same JSON, in which GitHub's runner finds no command.
    Console(sys.stdout).write(text.replace("##[", "#\\u0023[") + "\n")


def redacted(value: Any) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {key: redacted(item) for key, item in value.items()}
    if isinstance(value, tuple) and all(isinstance(item, str) for item in value):
        return redact_words(value)
    if isinstance(value, list | tuple):
        return [redacted(item) for item in value]
    return value
