"""The entry point: read the arguments, run one subcommand, and turn errors into one line."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence

from cudafix.core.model.errors import BadInput, CudafixError, ExitStatus, describe_bug
from cudafix.tui.arguments import handler_of, parse_arguments
from cudafix.tui.last_failure import take_up_from_pane
from cudafix.tui.output.console import Console

_ANY_SYSTEM = ("explain", "completion", "init")


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)  # start-up makes many objects and no garbage
    try:
        if "_cudafix_startup" in sys.modules:  # installed in an environment that it has fixed
            from cudafix.core.changes.startup import leave_own_process

            leave_own_process()
        words = list(sys.argv[1:] if argv is None else argv)
        if words[:1] == ["tool"]:  # it has a grammar of its own
            return int(importlib.import_module("cudafix.core.changes.tools.main").main(words[1:]))
        options = parse_arguments(words)
        if options.debug:
            os.environ["CUDAFIX_DEBUG"] = "1"  # which a detached loop inherits
        if sys.platform != "linux" and options.subcommand not in _ANY_SYSTEM:
            raise BadInput(
                f"this system ({sys.platform}) is not supported: cudafix runs on Linux and in WSL, "
                "where `cudafix --no-probe --log FILE` also reads a log from here"
            )
        take_up_from_pane(options)
        module, _, function = handler_of(options).partition(":")
        handler = getattr(importlib.import_module(f"cudafix.tui.commands.{module}"), function)
        return int(handler(options))
    except CudafixError as error:
        return _fail(str(error), error.status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitStatus.PROBLEM_REMAINS
    except OSError as error:
        return _fail(str(error), ExitStatus.PROBLEM_REMAINS)
    except Exception as error:
        return _fail(describe_bug(error), ExitStatus.PROBLEM_REMAINS)
    except KeyboardInterrupt:
        return _fail("interrupted", ExitStatus.INTERRUPTED)
    finally:
        Console.clear_status()


def _fail(message: str, status: int) -> int:
    if os.environ.get("CUDAFIX_DEBUG"):
        import traceback

        Console(sys.stderr).line(traceback.format_exc().rstrip())
    Console(sys.stderr).error(message)
    return status
