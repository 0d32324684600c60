"""The command line of `cudafix tool`."""

import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path

from cudafix.core.changes.tools.assemble_toolkit import assemble_toolkit
from cudafix.core.changes.tools.copy_source import copy_source
from cudafix.core.changes.tools.downloads import conda_forge, download
from cudafix.core.changes.tools.libraries import clear_execstack, collect_libraries
from cudafix.core.model.errors import StepFailed


def main(argv: Sequence[str]) -> int:
    arguments = vars(_parser().parse_args(argv))
    try:
        arguments.pop("run")(**arguments)
    except (StepFailed, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> ArgumentParser:
    parser = ArgumentParser("cudafix tool", description="The programs that the steps of a fix run.")
    tools = parser.add_subparsers(required=True, metavar="TOOL")

    def add(run: Callable[..., None], *paths: str) -> ArgumentParser:
        summary = (run.__doc__ or "").partition("\n")[0]
        tool = tools.add_parser(run.__name__.replace("_", "-"), help=summary, description=summary)
        tool.set_defaults(run=run)
        for name in paths:
            tool.add_argument(name, type=Path, metavar=name.upper())
        return tool

    add(download, "file").add_argument("urls", nargs="+", metavar="URL")
    add(conda_forge, "prefix").add_argument("packages", nargs="+", metavar="PACKAGE")
    add(collect_libraries, "prefix", "folder").add_argument("files", nargs="+", metavar="FILE")
    add(clear_execstack, "source", "folder").add_argument("files", nargs="+", metavar="FILE")
    add(copy_source, "project", "copy")
    toolkit = add(assemble_toolkit, "home", "compiler")
    toolkit.add_argument("wheels", nargs="*", type=Path, metavar="WHEEL")
    toolkit.add_argument("--link", action="append", default=[], metavar="LIBRARY", dest="linked")
    return parser
