"""The ways to start over: with another command, log or environment."""

import os
from asyncio import to_thread
from collections.abc import Callable
from functools import partial

from cudafix.core.machine.target import other_environments
from cudafix.core.model.errors import BadInput
from cudafix.core.model.request import Request
from cudafix.tui.app.dialogs.paste import PasteDialog
from cudafix.tui.app.display import Display
from cudafix.tui.app.start import pickers, typed
from cudafix.tui.app.state import Tab


def run_typed(screen: Display, line: str) -> None:
    _start_over(screen, typed.with_command, line)


def open_pasted(screen: Display, pasted: str | None) -> None:
    _start_over(screen, typed.with_pasted_log, pasted)


async def _type_command(screen: Display) -> None:
    screen.change(tab=Tab.MACHINE, typing=True)


async def _open_log(screen: Display) -> None:
    dialog = pickers.path_dialog("Path of the log", screen.state.request.cwd)
    await screen.app.push_screen(dialog, partial(_start_over, screen, typed.with_log))


async def _paste_log(screen: Display) -> None:
    await screen.app.push_screen(PasteDialog(), partial(open_pasted, screen))


async def _switch_environment(screen: Display) -> None:
    cwd, snapshot = screen.state.request.cwd, screen.state.snapshot
    current = snapshot.prefix if snapshot else None
    pythons = await to_thread(other_environments, os.environ, cwd, current)
    switch = partial(_start_over, screen, typed.with_python)

    def take(chosen: str | None) -> None:
        if chosen == pickers.ANOTHER:
            screen.app.push_screen(pickers.path_dialog("Path of the environment", cwd), switch)
        else:
            switch(chosen)

    await screen.app.push_screen(pickers.environment_dialog(current, pythons), take)


def _start_over(
    screen: Display, changed: Callable[[Request, str], Request], given: str | None
) -> None:
    if not given or not given.strip():
        return
    if screen.state.under_way:
        screen.tell("A fix is under way: finish or cancel it first.", warning=True)
        return
    try:
        screen.session.start_over(changed(screen.state.request, given))
    except BadInput as error:
        screen.tell(str(error), warning=True)


WAYS = {
    "command": _type_command,
    "log": _open_log,
    "paste": _paste_log,
    "environment": _switch_environment,
}
