"""The JSON report as a short page, for a notebook and for a CI job's summary."""

from collections.abc import Iterable, Iterator, Mapping
from html import escape
from typing import Any, Literal, NamedTuple

_MOST_EVIDENCE = 4
_OUTCOMES = {
    "healthy": "No fault was found.",
    "fixed": "Fixed.",
    "workaround": "It still fails as it was started, and passes with the changes listed here.",
}


class Block(NamedTuple):
    tag: Literal["h3", "h4", "p", "pre"]
    text: str


def report_blocks(record: Mapping[str, Any]) -> Iterator[Block]:
    if outcome := _OUTCOMES.get(record["verdict"]):
        yield Block("h3", outcome)
    tried = {fix["title"] for fix in record["applied"]}
    unproven = {fix["cause"] for fix in record["applied"] if fix["status"] == "unverified"}
    for finding in record["findings"]:
        if finding["resolved"]:
            yield Block("p", f"Resolved: {finding['title']} [{finding['cause']}]")
        elif finding["cause"] in unproven:
            yield Block("p", f"Not yet proven to be gone: {finding['title']} [{finding['cause']}]")
        else:
            yield from _finding(finding, tried)
    for fix in record["applied"]:
        outcome = "Applied" if fix["kept"] else "Tried and rolled back"
        yield Block("h4", f"{outcome}: {fix['title']}")
        yield Block("p", fix["reason"])
        yield Block("pre", "\n".join(map(_change, fix["changes"] if fix["kept"] else ())))
    yield Block("pre", "\n".join(record["shell_lines"]))
    for note in (*record["notes"], record["cannot_apply"] or ""):
        yield Block("p", note)


def as_html(blocks: Iterable[Block]) -> str:
    """On one line, since Markdown would take over after a blank one. The classes stop MathJax."""
    body = "".join(f"<{tag}>{escape(text)}</{tag}>" for tag, text in blocks if text)
    return (
        '<div class="tex2jax_ignore mathjax_ignore">' + "&#10;".join(body.splitlines()) + "</div>"
    )


def as_text(blocks: Iterable[Block]) -> str:
    return "\n".join(text for _, text in blocks if text)


def _finding(finding: Mapping[str, Any], tried: set[str]) -> Iterator[Block]:
    yield Block("h3", f"{finding['title']} [{finding['cause']}]")
    yield Block("pre", "\n".join(line["text"] for line in finding["evidence"][:_MOST_EVIDENCE]))
    yield Block("p", finding["explanation"])
    fixes = [fix for fix in finding["fixes"] if fix["title"] not in tried]
    if not fixes:
        yield Block("p", finding["next_action"])
    for rank, fix in enumerate(fixes):
        yield Block("h4", f"{'Or' if rank else 'Fix'}: {fix['title']} [{fix['risk']}]")
        if not rank:
            yield Block("p", " ".join(filter(None, (fix["why"], *fix["cautions"]))))
            yield Block("pre", "\n".join([*map(_change, fix["changes"]), *_steps(fix)]))


def _steps(fix: Mapping[str, Any]) -> Iterator[str]:
    for number, step in enumerate(fix["steps"], start=1):
        yield f"{number}. {step['title']}"
        yield from (f"   {line}" for line in step["shown"])


def _change(change: Mapping[str, Any]) -> str:
    return f"{change['name']}: {change['before'] or 'none'} -> {change['after'] or 'none'}"
