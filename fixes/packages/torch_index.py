"""Add PyTorch's own index to an install that pins a +cuNNN build, which only that index has."""

from cudafix.core.machine.builds.command import Tool, parse_install
from cudafix.core.model.plan import ChangeCommand, Extent, Manual, Plan, Step
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.packages.asked import asked_for
from cudafix.fixes.packages.wheels import index_of


def plan(situation: Situation) -> Planned:
    variant = next((each.variant for each in asked_for(situation) if each.variant), "")
    index = index_of(situation, variant)
    if not variant or any(index in word for word in situation.command):
        return ()
    title, option = f"Search PyTorch's {variant} index too", f"--extra-index-url={index}"
    command = parse_install(situation.command)
    step: Step
    if command and command.tool in (Tool.PIP, Tool.UV_PIP) and not command.in_script:
        step = ChangeCommand(title, (*situation.command, option), situation.command_variables)
    else:
        step = Manual("Add this option to the install command", text=option)
    why = f"Builds named +{variant} are published only on PyTorch's own index."
    return [Plan("add-torch-index", title, (step,), Extent.SETTING, why)]


PLANNER = Planner(frozenset({"no-matching-wheel"}), plan, rank=-1)
