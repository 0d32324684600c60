"""Add PyTorch's own index to an install that pins a +cuNNN build, which only that index has."""

from cudafix.core.installers.tool import uses_uv
from cudafix.core.installers.wheels import index_options, without_torch_backend
from cudafix.core.machine.command import read_command
from cudafix.core.model.command import Tool
from cudafix.core.model.plan import ChangeCommand, Extent, Manual, Plan, Step
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.packages.asked import asked_for
from cudafix.fixes.packages.wheels import index_of


def plan(situation: Situation) -> Planned:
    variant = next((each.variant for each in asked_for(situation) if each.variant), "")
    index, snapshot = index_of(situation, variant), situation.snapshot
    install = read_command(situation.command, snapshot.variables, situation.cwd).build
    is_uv = install.tool is Tool.UV_PIP if install else uses_uv(snapshot)
    unset = without_torch_backend(snapshot.variables) if is_uv else ()
    if not variant or any(index in word for word in situation.command):
        return ()
    title, options = f"Search PyTorch's {variant} index too", index_options(is_uv, index)
    options = options if is_uv else options[:1]
    step: Step = Manual("Add this to the install command", text=" ".join(options))
    if install and install.tool in (Tool.PIP, Tool.UV_PIP) and not install.in_script:
        step = ChangeCommand(title, (*unset, *install.argv, *options), situation.command_variables)
    why = f"Builds named +{variant} are published only on PyTorch's own index."
    return [Plan("add-torch-index", title, (step,), Extent.SETTING, why)]


PLANNER = Planner(frozenset({"no-matching-wheel"}), plan, rank=-1)
