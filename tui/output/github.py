"""In GitHub Actions: annotations, a step summary, and the fix's variables for the later steps."""

import os
import secrets
import sys
from collections.abc import Iterator

from cudafix.core.model.outcome import Report
from cudafix.core.model.variables import apply_edits
from cudafix.tui.output.console import Console
from cudafix.tui.output.html_report import as_html, report_blocks
from cudafix.tui.output.json_output import redacted
from cudafix.tui.output.json_report import report_record

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def publish(report: Report) -> None:
    """The runner reads commands on standard error too, which leaves --json whole."""
    console, record = Console(sys.stderr), redacted(report_record(report))
    applied = ". ".join(fix["title"] for fix in record["applied"] if fix["kept"])
    for finding in record["findings"]:
        title = f"cudafix: {finding['cause']}"
        if not finding["resolved"]:
            evidence = [line["text"] for line in finding["evidence"][:1]]
            fix = [f"Fix: {fix['title']}" for fix in finding["fixes"][:1]]
            console.write(_annotation("error", title, finding["title"], *evidence, *fix))
        elif applied:
            fixed = f"Fixed for this job only: {applied}"
            console.write(_annotation("warning", title, finding["title"], fixed))
    _append("GITHUB_STEP_SUMMARY", as_html(report_blocks(record)) + "\n\n")
    if not report.dry_run:
        _append("GITHUB_ENV", "".join(_assignments(report, console)))


def _annotation(level: str, title: str, *lines: str) -> str:
    message = "\n".join(lines).translate(_IN_MESSAGE)
    return f"::{level} title={title.translate(_IN_PROPERTY)}::{message}\n"


def _assignments(report: Report, console: Console) -> Iterator[str]:
    edited = apply_edits(os.environ, report.variable_edits)
    for name in dict.fromkeys(edit.name for edit in report.variable_edits):
        if name not in edited:  # an empty value would mean something else, as "no GPU"
            text = f"GITHUB_ENV cannot unset {name}. Take it out of the workflow."
            console.write(_annotation("warning", "cudafix", text))
        elif "\n" in edited[name]:
            end = secrets.token_hex()
            yield f"{name}<<{end}\n{edited[name]}\n{end}\n"
        else:
            yield f"{name}={edited[name]}\n"


def _append(variable: str, text: str) -> None:
    """In a container that a step starts, the runner's files may be out of reach."""
    path = os.environ.get(variable)
    try:
        if path and text:
            with open(path, "a", encoding="utf-8", errors="surrogateescape") as file:
                file.write(text)
    except OSError as error:
        Console(sys.stderr).line(f"${variable} cannot be written: {error.strerror}", "warning: ")
