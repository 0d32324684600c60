"""`cudafix explain`: the long form of a cause, or the list of them."""

import sys
from argparse import Namespace
from itertools import groupby

from cudafix.core.diagnosis.causes import CAUSES, Cause, describe
from cudafix.core.model.errors import ExitStatus
from cudafix.tui.output.console import Console
from cudafix.tui.output.json_output import print_json


def explain(options: Namespace) -> int:
    causes = [describe(options.operand)] if options.operand else list(CAUSES.values())
    console = Console(sys.stdout)
    if options.json:
        print_json({"causes": [_record(cause) for cause in causes]})
    elif options.operand:
        _print_one(console, causes[0])
    else:
        _print_list(console, causes)
    return ExitStatus.OK


def _record(cause: Cause) -> dict[str, object]:
    return {
        "id": cause.id,
        "stage": cause.stage,
        "before_import": cause.before_import,
        "summary": cause.summary,
        "explanation": cause.explanation,
        "next_action": cause.next_action,
        "cautions": cause.all_cautions,
    }


def _print_one(console: Console, cause: Cause) -> None:
    console.prose(cause.summary, f"{cause.id}: ", "bold")
    console.prose(f"\n{cause.explanation}\n")
    console.prose(cause.next_action, "help: ", "bold cyan")
    for caution in cause.all_cautions:
        console.prose(caution, "avoid: ", "bold yellow")


def _print_list(console: Console, causes: list[Cause]) -> None:
    width = max(len(cause.id) for cause in causes)
    for stage, members in groupby(causes, key=lambda cause: cause.stage):
        console.line(stage, style="bold")
        for cause in members:
            console.prose(cause.summary, f"  {cause.id:<{width}}  ", "cyan")
