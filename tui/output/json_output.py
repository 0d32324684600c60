"""One JSON document on standard output, versioned and without secrets."""

import json
import sys
from typing import Any

from cudafix.core.cluster import pieces
from cudafix.core.system.redact import redact, redact_words
from cudafix.tui.output.console import Console

SCHEMA = 1


def print_json(document: dict[str, Any], one_line: bool = False) -> None:
    whole = {"schema": SCHEMA, **_redacted(document)}
    text = pieces.one_line(whole) if one_line else json.dumps(whole, indent=2)
    Console(sys.stdout).write(text + "\n")


def _redacted(value: Any) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, tuple) and all(isinstance(item, str) for item in value):
        return redact_words(value)
    if isinstance(value, list | tuple):
        return [_redacted(item) for item in value]
    return value
