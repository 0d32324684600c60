"""The command line's grammar."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from cudafix import __version__
from cudafix.core.model.errors import BadInput


@dataclass(frozen=True)
class Subcommand:
    handler: str  # module:function, below cudafix.tui.commands
    help: str = ""
    operand: str = ""
    count: str | None = None  # argparse's nargs
    takes_command: bool = False


SUBCOMMANDS = {
    "": Subcommand("repair:repair", takes_command=True),
    "check": Subcommand(
        "check:check",
        "find faults without running anything; with -- CMD, predict that build",
        takes_command=True,
    ),
    "undo": Subcommand(
        "history:undo", "put back everything that the last (or a named) run changed", "RUN", "?"
    ),
    "history": Subcommand("history:history", "list past runs and the disk that undo data takes"),
    "explain": Subcommand("explain:explain", "explain a cause, or list them all", "CAUSE", "?"),
    "env": Subcommand("variables:env", 'print the saved variables, for eval "$(cudafix env)"'),
    "run": Subcommand("variables:run", "run CMD under the saved variables", takes_command=True),
    "report": Subcommand(
        "bug_report:report", "write Markdown for a bug report, with no secrets", takes_command=True
    ),
    "diff": Subcommand(
        "compare:compare", "compare JSON reports, and name the odd machines", "FILE", "+"
    ),
    "demo": Subcommand("demo:demo", "repair a small real fault in a throwaway environment"),
    "completion": Subcommand("completion:completion", "print completion for bash or zsh", "SHELL"),
}

_USAGE = "cudafix [OPTION...] [-- CMD [ARG...]]\n       cudafix SUBCOMMAND [OPTION...]"
_EXAMPLES = """\
examples:
  cudafix                                     this machine, its stack, and what is wrong
  cudafix -- python train.py                  replay a failure, find its cause, fix it
  cudafix --dry-run -- pip install mamba-ssm  show the exact steps and change nothing
  cudafix --yes --timeout 120 -- ./job.sh     no questions; two good minutes are proof
  cudafix --no-probe --log slurm-42.out       a log from another machine
  cudafix check -- pip install flash-attn     will this build?
  cudafix undo                                put everything back

exit status:
  0 healthy, or fixed and verified   1 a problem remains   2 wrong usage or bad input
  3 a rollback is incomplete         130 interrupted
"""


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above zero")
    return seconds


def _flag(help: str) -> dict[str, Any]:
    return {"action": "store_true", "help": help}


def _value(metavar: str, help: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **more}


# Each works before or after any subcommand.
OPTIONS: dict[str, dict[str, dict[str, Any]]] = {
    "what to examine": {
        "--log": _value("FILE", "saved output, - for stdin; several are one failure", nargs="+"),
        "--python": _value(
            "PATH", "the environment (default: CMD's, or the active one)", type=Path
        ),
        "--no-probe": _flag("judge the log alone, and apply nothing"),
        "--deep": _flag("also import the stack and run a kernel in a child process"),
        "--gpu": _value("GPU", "plan for this GPU: a name or a capability, as A100 or 8.0"),
        "--driver": _value("VERSION", "plan for this driver, as 535"),
    },
    "what to change": {
        "--yes": _flag("no screen and no questions: apply safe fixes and verify them"),
        "--unsafe": _flag("with --yes, also apply unsafe fixes"),
        "--dry-run": _flag("show each step's command and change nothing; CMD runs once"),
        "--save-script": _value("FILE", "save the best plan as a shell script", type=Path),
        "--save-dockerfile": _value("FILE", "save the best plan as Dockerfile lines", type=Path),
    },
    "how to replay": {
        "--verify": _value("CMD", "prove a fix with this command instead"),
        "--timeout": _value("SECONDS", "running this long without failing passes", type=_seconds),
        "--verbose": _flag("replay with the settings that make tools say why they fail"),
    },
    "where packages come from": {
        "--source": _value("NAME=WHERE", "a folder or git URL to rebuild NAME from", nargs=1),
        "--torch-index": _value("URL", "a mirror of PyTorch's wheel index (holds cu126/, cpu/)"),
        "--code-host": _value("URL", "a mirror of GitHub, for git tags and prebuilt wheels"),
    },
    "output": {
        "--json": _flag("one JSON report on standard output; never asks"),
        "--plain": _flag("line by line; the default with no terminal"),
    },
}
_REPEATABLE = ("--log", "--source")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "invalid choice" in message and "SUBCOMMAND" in message:
            word = message.partition("invalid choice: ")[2].partition(" (choose")[0]
            message = f"{word} is no subcommand; a command to replay goes after --"
        raise BadInput(f"{message} (see cudafix --help)")


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    words = list(argv)
    split = words.index("--") if "--" in words else len(words)
    options = _parser().parse_args(words[:split])
    options.subcommand = options.subcommand or ""
    options.command = tuple(words[split + 1 :])
    if split < len(words) and not options.command:
        raise BadInput("there is no command after --")
    if options.command and not SUBCOMMANDS[options.subcommand].takes_command:
        raise BadInput(f"cudafix {options.subcommand} takes no command")
    return options


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="cudafix",
        usage=_USAGE,
        description="Find out why a CUDA command fails, and fix it step by step.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"cudafix {__version__}")
    choices = parser.add_subparsers(
        dest="subcommand", metavar="SUBCOMMAND", title="subcommands", prog="cudafix"
    )
    _add_options(parser)
    for name, subcommand in SUBCOMMANDS.items():
        if not name:
            continue
        child = choices.add_parser(
            name,
            help=subcommand.help,
            description=subcommand.help,
            usage=_usage_of(name, subcommand),
            allow_abbrev=False,
        )
        if subcommand.operand:
            child.add_argument("operand", metavar=subcommand.operand, nargs=subcommand.count)
        if name == "history":
            child.add_argument(
                "--prune",
                **_value("RUN", "delete the undo data of these runs, or of all", nargs="*"),
            )
        # With no default of its own, a subcommand leaves what came before it alone.
        _add_options(child, default=argparse.SUPPRESS)
    return parser


def _usage_of(name: str, subcommand: Subcommand) -> str:
    operand = {"?": "[{}]", "+": "{}..."}.get(subcommand.count or "", "{}")
    ending = "[-- CMD [ARG...]]" if subcommand.takes_command else operand.format(subcommand.operand)
    return f"cudafix {name} [OPTION...] {ending}"


def _add_options(parser: argparse.ArgumentParser, **default: Any) -> None:
    for title, options in OPTIONS.items():
        group = parser.add_argument_group(title)
        for name, settings in options.items():
            action: dict[str, Any] = {"action": "extend"} if name in _REPEATABLE else {}
            group.add_argument(name, **settings, **action, **default)
