"""`cudafix explain`: the long form of a cause, or the list of them."""

import sys
from argparse import Namespace
from itertools import groupby

from cudafix.core.diagnosis.causes import CAUSES, Cause, describe
from cudafix.core.model.errors import ExitStatus
from cudafix.tui.output.console import Console
from cudafix.tui.output.json_output import print_json

_JSON_KEYS = ("id", "stage", "before_import", "summary", "explanation", "next_action", "cautions")


def explain(options: Namespace) -> int:
    causes = [describe(options.operand)] if options.operand else list(CAUSES.values())
    console = Console(sys.stdout)
    if options.json:
        print_json(
            {"causes": [{key: getattr(cause, key) for key in _JSON_KEYS} for cause in causes]}
        )
    elif options.operand:
        _print_one(console, causes[0])
    else:
        _print_list(console, causes)
    return ExitStatus.OK


def _print_one(console: Console, cause: Cause) -> None:
    console.prose(cause.summary, f"{cause.id}: ", "bold")
    console.prose(f"\n{cause.explanation}\n")
    console.prose(cause.next_action, "help: ", "bold cyan")
    for caution in cause.cautions:
        console.prose(caution, "avoid: ", "bold yellow")


def _print_list(console: Console, causes: list[Cause]) -> None:
    width = max(len(cause.id) for cause in causes)
    for stage, members in groupby(causes, key=lambda cause: cause.stage):
        console.line(stage, style="bold")
        for cause in members:
            console.prose(cause.summary, f"  {cause.id:<{width}}  ", "cyan")
