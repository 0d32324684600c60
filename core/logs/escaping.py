"""Logs that were escaped on their way: JSON lines from a log driver, and HTML from a web page."""

import html
import json
import re
from collections.abc import Callable, Iterable, Iterator

_RECORD = re.compile(r'^([^{\n]{0,120})(\{ ?".*\})\r?$', re.MULTILINE)
_MESSAGE_KEY = re.compile(
    r"(?i)log|message|msg|text(?:payload)?|line|data|event|output|body|err(?:or)?"
    r"|exc(?:eption|_info|_text)?|traceback|stack_?(?:trace|info)?"
)
_ENTITY = re.compile(r"&(?:amp;)*(?:quot|apos|lt|gt|nbsp|amp|#\d{2,5}|#[xX][0-9a-fA-F]{2,4});")
_PAGE = re.compile(r"(?i)\ufeff?\s*<(?:!doctype html|html|pre|div)\b")
_BREAK = re.compile(r"(?i)<br ?/?>|</(?:div|p|tr|li)>")
_TAG = re.compile(r"</?[A-Za-z!][^<>\n]{0,2000}>")
_LINES_FOR_EACH = 50  # a long log with fewer is read in place, as it is
_LONGEST_LINE = 1 << 24

Rewrite = Callable[[str], str]


def rewrites_for(opening: str, is_whole: bool) -> list[Rewrite]:
    """What undoes the escaping that this log shows. Each keeps the line feeds where they are."""
    needed = 0 if is_whole else opening.count("\n") // _LINES_FOR_EACH
    rewrites: list[Rewrite] = [_without_tags] if _PAGE.match(opening) else []
    if rewrites or len(_ENTITY.findall(opening)) > needed:
        rewrites.append(_without_entities)
    if '{"' in opening or '{ "' in opening:
        if sum(_message(found) != found[0] for found in _RECORD.finditer(opening)) > needed:
            rewrites.append(lambda text: _RECORD.sub(_message, text))
    return rewrites


def rewritten(chunks: Iterable[str], rewrites: list[Rewrite]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        text = rest + chunk
        end = len(text) if len(text) > _LONGEST_LINE else text.rfind("\n") + 1
        yield _apply(rewrites, text[:end])
        rest = text[end:]
    yield _apply(rewrites, rest)


def _apply(rewrites: list[Rewrite], text: str) -> str:
    for rewrite in rewrites:
        text = rewrite(text)
    return text


def _without_tags(text: str) -> str:
    return _TAG.sub("", _BREAK.sub("\r", text))


def _without_entities(text: str) -> str:
    def character(entity: re.Match[str]) -> str:
        once = re.sub("&(?:amp;)+(?=.)", "&", entity[0])
        return html.unescape(once).replace("\n", "\r").replace("\xa0", " ")

    return _ENTITY.sub(character, text)


def _message(record: re.Match[str]) -> str:
    """Several lines in one record are parted by carriage returns."""
    try:
        parts = list(_texts(json.loads(record[2])))
    except (ValueError, RecursionError):
        return record[0]
    lines = "\n".join(part.rstrip("\r\n") for part in parts).replace("\r\n", "\n")
    return record[1] + lines.replace("\n", "\r") if parts else record[0]


def _texts(record: dict[str, object]) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _texts(value)
        elif _MESSAGE_KEY.fullmatch(key):
            items = value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, str))
