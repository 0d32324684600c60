"""Taking secrets out of text.

A secret is recognised by its name, its place or its shape. Its value is then remembered for the
life of the process, and hidden wherever else it appears.
"""

import mmap
import os
import re
import sys
import threading
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

HIDDEN = "****"

_ENDING = r"(?:key|token|secret|password|passwd|passphrase|credentials?|[_-]pass|[_-]pat|[_-]pwd)"
# These hold a secret whatever it looks like. A `pad_token` or a `sort_key` seldom does.
_SURE_ENDING = (
    r"(?:password|passwd|passphrase|secret|(?:api|access|secret|private|license|wandb)[_-]?key"
    r"|(?:hf|hub|auth|access|api|refresh|session|github|bearer)[_-]?token)"
)
_NOT_A_VALUE = r"(?!(?:None|True|False|null)\b|[$<{*]|\[\w+\])"
_VALUE = r"(?P<secret>(?<=')[^'\n]{1,500}(?=')|(?<=\")[^\"\n]{1,500}(?=\")|[^\s'\"]+)"
_RANDOM = r"(?=[\w+/=-]{0,40}\d)(?=[\w+/=-]{0,40}[A-Za-z])"
_ASSIGNED = r"(?:\\?['\"]\]?)?(?:: ?\w+ ?=| ?[:=]) ?"  # x = , "x": , env["x"] = , x: str =
_NEXT_WORD = r"(?:=|\\?['\"]?,? {1,3})\\?['\"]?"  # also in a list, as CalledProcessError prints it


class _Rule(NamedTuple):
    clues: tuple[str, ...]  # in lower case; most text has none, and is spared the pattern
    pattern: str  # the group `secret` is hidden


_NAMES = ("key", "token", "secret", "pass", "credential", "_pat", "-pat", "pwd")
# Every repeat is bounded or ends the pattern, because a line of a log can be megabytes long.
_RULES = (
    # A password may hold a raw @, so the last one before the path ends it.
    _Rule(("@",), r"://[^\s/:]{0,200}:(?P<secret>(?![$*])[^\s/]{1,2000})@"),
    _Rule(("@",), r"(?<!ssh)://(?!git@)(?P<secret>(?![$*])[^\s/:@]{1,2000})@"),
    _Rule(
        (*_NAMES, "sig", "auth=", "jwt="),
        rf"(?i)[?&](?:[\w-]{{0,30}}(?:signature|{_ENDING})|sig|auth|jwt)="
        r"(?P<secret>[^\s&#'\"<>]+)",
    ),
    _Rule(("/t/",), r"/t/(?P<secret>[A-Za-z0-9]{2}-[A-Za-z0-9-]{20,})(?=/)"),  # a conda channel's
    _Rule(
        ("authorization",),
        r"(?i)authorization['\"]?[:=] ?['\"]?(?:bearer|basic|token) (?P<secret>(?![${])[^\s'\"]+)",
    ),
    _Rule(("bearer ",), r"Bearer (?P<secret>[\w.~+/=-]{16,})"),
    _Rule(
        (
            *("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "gldt-", "glcbt-"),
            *("pypi-", "sk-", "nvapi-", "wandb_v1", "xox", "akia", "asia", "aiza", "ya29.", "eyj"),
        ),
        r"(?P<secret>(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{20,}"
        r"|github_pat_\w{20,}|gl(?:pat|dt|cbt)-[\w-]{16,}|pypi-Ag[\w-]{20,}|sk-[\w-]{20,}"
        r"|nvapi-[\w-]{20,}|wandb_v1_\w{20,}|xox[abprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}"
        r"|AIza[\w-]{35}|ya29\.[\w-]{20,}|eyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]*))",
    ),
    _Rule(("private key-",), r"PRIVATE KEY-----\s*(?P<secret>[\sA-Za-z0-9+/=\\]{40,})"),
    _Rule(
        _NAMES,
        rf"(?<![\w-])--?(?i:[\w-]{{0,60}}{_ENDING}){_NEXT_WORD}(?![-'\"]){_NOT_A_VALUE}{_VALUE}",
    ),
    _Rule(
        ("-u", "login", "sshpass"),
        rf"(?<![\w-])(?:(?:-u|--user|--proxy-user){_NEXT_WORD}[^\s:'\"$]{{1,200}}:(?!\d{{1,6}}\b)"
        rf"|(?:(?:login|upload)\b[^\n]{{0,200}}? |sshpass )-p{_NEXT_WORD}"
        rf"|wandb login (?!-)){_NOT_A_VALUE}{_VALUE}",
    ),
    _Rule(
        _NAMES,
        rf"(?:{_ENDING.upper()}(?:=['\"]?|{_ASSIGNED}['\"])"
        # Not a compiler's "before 'x' token: ...".
        rf"|(?i:{_SURE_ENDING})(?:{_ASSIGNED}\\?['\"]|=|: (?=\S{{0,40}}\d))"
        rf"|(?i:[_-](?:key|token)){_ASSIGNED}\\?['\"](?=[\w.+/=-]{{8,500}}\\?['\"]))"
        rf"(?!['\"]){_NOT_A_VALUE}{_VALUE}",
    ),
    _Rule(
        _NAMES,
        rf"(?i:{_ENDING}){_ASSIGNED}\\?['\"]?(?P<secret>{_RANDOM}[\w+/=-]{{12,}}[\w.+/=-]*)",
    ),
)
_SECRET_VARIABLE = re.compile(rf"(?i){_ENDING}$")
_SHORTEST = 4
_NO_WORD = 12  # a value this long is hidden even inside a longer word
_MOST_REMEMBERED = 200
_FLOOD = 500_000  # characters at once
_SCANNING = threading.Lock()

_known: set[str] = set()


def redact(text: str) -> str:
    """Hide tokens, keys and passwords."""
    _remember_own_secrets()
    return _without_known(_by_rules(text, sure=False))


def redact_words(command: Sequence[str]) -> tuple[str, ...]:
    """A secret may be known only by the words before it."""
    _remember_own_secrets()
    return tuple(map(_without_known, _words_by_rules(command)))


def erase_secrets(path: Path) -> None:
    """Overwrites the remembered values in saved output, which a later process could not tell."""
    _remember_own_secrets()
    if _known and path.stat().st_size:
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as data:
            for value in sorted(_known, key=len, reverse=True):
                if data.find(os.fsencode(value)) >= 0:
                    for found in list(re.finditer(os.fsencode(_pattern_of(value)), data)):
                        data[found.start() : found.end()] = b"*" * len(found[0])


def _words_by_rules(command: Sequence[str]) -> list[str]:
    words: list[str] = []
    for word in command:
        # Quoted, so that a password with a space in it is one value.
        name = re.match(r"[\w-]+=|", word)
        start = name.end() if name else 0
        before = f'{" ".join(words[-6:])} {word[:start]}"'
        line = _by_rules(before + word[start:].replace('"', "x") + '"', sure=False)
        kept = line.removeprefix(before).removesuffix(f'{HIDDEN}"')
        if line == f'{before}{kept}{HIDDEN}"' and word.startswith(kept, start):
            start += len(kept)
            _remember(word[start:], sure=True)
            word = word[:start] + HIDDEN
        words.append(_by_rules(word, sure=True))
    return words


def _by_rules(text: str, sure: bool) -> str:
    def hide(match: re.Match[str]) -> str:
        _remember(match["secret"], sure or "://" in match[0])
        start, end = match.span("secret")
        return match.string[match.start() : start] + HIDDEN + match.string[end : match.end()]

    for rule in _rules_for(text):
        text = re.sub(rule.pattern, hide, text)
    return text


def _rules_for(text: str) -> list[_Rule]:
    if len(text) < _FLOOD:
        lowered = text.lower()
        return [rule for rule in _RULES if any(clue in lowered for clue in rule.clues)]
    found: set[int] = set()
    with _SCANNING:
        _prefilter().scan(text.encode(errors="replace"), lambda rule, *_: found.add(rule))
    return [_RULES[index] for index in sorted(found)]


@cache
def _prefilter() -> Any:
    """Half a second to compile, and then a hundred times as fast as the rules."""
    import hyperscan

    database = hyperscan.Database()
    flags = hyperscan.HS_FLAG_PREFILTER | hyperscan.HS_FLAG_SINGLEMATCH
    patterns = [rule.pattern.encode() for rule in _RULES]
    database.compile(patterns, ids=list(range(len(patterns))), flags=[flags] * len(patterns))
    return database


@cache
def _remember_own_secrets() -> None:
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name):
            _remember(value, sure=True)
        elif "@" in value:  # a proxy may be written with no scheme
            _by_rules(
                value if "://" in value or "PROXY" not in name.upper() else f"://{value}", True
            )
    _words_by_rules(sys.argv)


def _remember(value: str, sure: bool) -> None:
    """Quoted source says `password=password`, and `--sort-key loss` hides no other `loss`."""
    looks_random = len(value) >= 8 and re.search(r"\d", value) and re.search("[A-Za-z]", value)
    is_word = value.isalpha() and value.islower() and len(value) < 6 or value.lower() == "false"
    if len(value) < _SHORTEST or is_word or not (sure or looks_random) or HIDDEN in value:
        return
    if len(_known) < _MOST_REMEMBERED and not os.path.exists(value):
        _known.update(_spellings(value))


def _spellings(value: str) -> Iterable[str]:
    return value, unquote(value), quote(value, safe="", errors="replace"), repr(value)[1:-1]


def _without_known(text: str) -> str:
    for value in sorted([value for value in tuple(_known) if value in text], key=len, reverse=True):
        text = re.sub(_pattern_of(value), HIDDEN, text)
    return text


def _pattern_of(value: str) -> str:
    """A short one is hidden only as a word of its own, and not as a part of a path or a version."""
    if len(value) >= _NO_WORD or not (value.isalpha() or value.isdigit()):
        return re.escape(value)
    return rf"(?<![\w./-]){re.escape(value)}(?![\w/-]|\.\w)"
