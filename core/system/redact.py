"""Taking secrets, and the names of people and machines, out of text."""

import re
from collections.abc import Iterable, Sequence

HIDDEN = "****"

_SECRET_NAME = r"(?:token|secret|password|passwd|(?:api|access|secret|private)[_-]?key)"
# The group `secret` is what gets hidden. Every repeat is bounded or ends the pattern, because
# a line of a log can be megabytes long.
_SECRETS = (
    # A password may hold a raw @, so the last one before the path ends it.
    r"://[^\s/:]{0,200}:(?P<secret>[^\s/]{1,2000})@",
    r"(?<!ssh)://(?!git@)(?P<secret>[^\s/:@]{1,2000})@",
    r"(?i)[?&](?:[\w-]{0,30}(?:signature|token|credential|key|secret)|sig|auth|jwt)="
    r"(?P<secret>[^\s&#'\"<>]+)",
    r"/t/(?P<secret>[A-Za-z0-9]{2}-[A-Za-z0-9-]{20,})(?=/)",  # a conda channel's token
    r"(?i)authorization['\"]?[:=] ?['\"]?(?:bearer|basic|token) (?P<secret>[^\s'\"]+)",
    r"Bearer (?P<secret>[\w.~+/=-]{16,})",
    r"(?P<secret>(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}"
    r"|gl(?:pat|dt|cbt)-[\w-]{16,}|pypi-Ag[\w-]{20,}|sk-[\w-]{20,}|nvapi-[\w-]{20,}|wandb_v1_\w{20,}"
    r"|xox[abprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w-]{20,}"
    r"|eyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]*))",
    r"(?:_(?:TOKEN|KEY|PASS|PAT|SECRET)|TOKEN)=['\"]?(?P<secret>(?![$<])[^\s'\"]+)",
    # Not a tokenizer's pad_token, nor a compiler's "before 'x' token: ...".
    r"(?i)(?:password|passwd|passphrase|secret|(?:api|access|secret|private)[_-]?key"
    r"|(?:hf|hub|auth|access|api|refresh|session|github)[_-]token)"
    r"(?:['\"]?[:=] ?['\"]|=|: (?=\S{0,40}\d))"
    r"(?P<secret>(?!(?:None|True|False|null)\b|[$<])[^\s'\"]+)",
    r"(?i)token['\"]?[:=] ?['\"]?(?P<secret>(?=[\w.-]{0,40}\d)[\w.+/=-]{16,})",
    rf"(?i)--(?:(?:hf|hub|auth|access|api|wandb|github)[_-])?{_SECRET_NAME}[ =]['\"]?"
    r"(?P<secret>(?![-$<])[^\s'\"]+)",
)
_SECRET_PATTERNS = tuple(map(re.compile, _SECRETS))

_HOME_FOLDER = re.compile(r"(/home\d?/|/Users/|\\Users\\{1,2})[^\s/\\:'\"]+")
_PROMPT = re.compile(
    r"(?<![\w.-])[a-z_][\w.-]{0,31}@[A-Za-z0-9][\w.-]{0,63}(?=:[~/]| \S{1,200}\][$#])"
)
_LOGGED_HOST = re.compile(
    r"(\bhost +: |\bHostname: |\[?(?=\S{1,64}:\d+:\d+ \[\d+\] .{0,80}NCCL))[\w.-]+"
)
_PRIVATE_ADDRESS = re.compile(
    r"(?<![\w.=/-])(?:10\.\d{1,3}|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.\d{1,3}\.\d{1,3}(?=[:<]\d)"
)
# These name nobody, and are ordinary words of a log.
_COMMON_NAMES = frozenset({"", "root", "user", "ubuntu", "localhost", "cuda", "gpu", "python"})


def redact(text: str) -> str:
    """Hide tokens, keys and URL passwords."""
    for pattern in _SECRET_PATTERNS:
        text = pattern.sub(_hide, text)
    return text


def redact_words(command: Sequence[str]) -> tuple[str, ...]:
    """A secret may be known only by the option before it."""
    words = []
    for previous, word in zip(("", *command), command, strict=False):
        hidden = redact(f"{previous} {word}").removeprefix(f"{previous} ")
        words.append(hidden if redact(previous) == previous else redact(word))
    return tuple(words)


def anonymize(text: str, users: Iterable[str] = (), hosts: Iterable[str] = ()) -> str:
    """Also hide the given names, and those that stand in home folders, prompts and NCCL's lines."""
    text = _HOME_FOLDER.sub(r"\1USER", redact(text))
    text = _PROMPT.sub("USER@HOST", text)
    text = _LOGGED_HOST.sub(r"\1HOST", text)
    text = _PRIVATE_ADDRESS.sub("HOST", text)
    host_names = {name for host in hosts for name in (host, host.partition(".")[0])}
    return _replace_words(_replace_words(text, host_names, "HOST"), set(users), "USER")


def _hide(match: re.Match[str]) -> str:
    start, end = match.span("secret")
    return match.string[match.start() : start] + HIDDEN + match.string[end : match.end()]


def _replace_words(text: str, names: set[str], replacement: str) -> str:
    for name in sorted(names - _COMMON_NAMES, key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", replacement, text)
    return text
