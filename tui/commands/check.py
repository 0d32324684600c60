"""`cudafix check`: faults with no failing command. It runs nothing of the user's."""

import atexit
import gc
from argparse import Namespace

from cudafix.core.model.errors import BadInput
from cudafix.tui.commands.repair import conclude, repair
from cudafix.tui.one_look import look_once
from cudafix.tui.requests import build_request


def check(options: Namespace) -> int:
    if options.log or options.no_probe:
        raise BadInput("check examines this machine: for a log, use `cudafix --log FILE`")
    if options.yes and options.command:
        raise BadInput("check runs nothing: to build and repair, use `cudafix --yes -- CMD`")
    if options.yes:
        return repair(options)
    request = build_request(options)
    if request.command:
        from cudafix.tui.commands.predict import predict

        return predict(request, options)
    atexit.register(gc.freeze)  # the collections at exit would take a sixth of the whole run
    return conclude(look_once(request), options, one_line=True)
