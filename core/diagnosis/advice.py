"""Fixed advice, as a cause's file states it. `fixes/manual/written.py` makes plans of it."""

import msgspec


class Conditional(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """Both tables map the name of a fact to a pattern that is searched for in it."""

    when: dict[str, str] = {}  # all must match; their named groups become facts
    unless: dict[str, str] = {}  # none may match


class Step(Conditional, kw_only=True):
    """It is left out where a {fact} that it names is unknown."""

    title: str
    run: str = ""  # a command
    root: str = ""  # a command for root
    pip: str = ""  # arguments for the user's own installer
    text: str = ""  # code, or lines that need a shell
    env: dict[str, str] = {}  # variables for `pip`, or else for the user's command


class Advice(Conditional, kw_only=True):
    id: str  # of those with one id, the first that applies is given
    title: str
    steps: tuple[Step, ...]
    why: str = ""
    cautions: tuple[str, ...] = ()
    instead: bool = False  # the fault is in the program's own options: no other fix is offered
