"""The simple commands in shell text. It is only ever read, never run."""

import re
import shlex
from collections.abc import Iterator, Mapping

COMPUTED = "\0"  # stands in a word for what only running `$(...)` would tell

_OPERATORS = ";&|()\n"
_KEYWORDS = frozenset({"if", "then", "else", "elif", "while", "until", "do", "{", "!"})
_QUOTED_OR_COMMENT = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\.)|(?<!\S)#[^\n]*""", re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\((?:[^()\n]|\([^()\n]*\))*\)|`[^`\n]*`")
_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))")


def simple_commands(script: str) -> Iterator[list[str]]:
    """The words of each command in order, as far as the text can be split."""
    words: list[str] = []
    for token in _tokens(script):
        if token and not token.strip(_OPERATORS):
            if words:
                yield words
            words = []
        elif words or token not in _KEYWORDS:
            words.append(token)
    if words:
        yield words


def expand(word: str, environ: Mapping[str, str]) -> str:
    """Substitutes `~`, `$NAME` and `${NAME:-default}`. Cleverer forms count as computed."""
    word = re.sub(r"(^|=)~(?=/|$)", lambda match: match[1] + environ.get("HOME", "~"), word)
    if "${" in _VARIABLE.sub("", word):
        word = word.replace("${", COMPUTED)
    return _VARIABLE.sub(lambda match: environ.get(match[1] or match[3]) or match[2] or "", word)


def _tokens(script: str) -> Iterator[str]:
    # shlex's own comments would swallow the line break that ends a command.
    text = _QUOTED_OR_COMMENT.sub(lambda match: match[1] or "", script).replace("\\\n", "")
    lexer = shlex.shlex(_SUBSTITUTION.sub(COMPUTED, text), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        yield from lexer
    except ValueError:  # an unclosed quote, as in a here-document
        return
