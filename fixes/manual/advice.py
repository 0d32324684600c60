"""What every manual plan is made of. Nothing from a log gets into a step's command or text."""

import shlex
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from cudafix.core.data.recipes import recipe_named
from cudafix.core.installers.tool import python_of, tool_for
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Detail
from cudafix.core.model.plan import Extent, Manual, Plan
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.session.situation import Situation


def advice(
    plan_id: str, title: str, *steps: Manual | None, why: str = "", cautions: Iterable[str] = ()
) -> Plan:
    """Steps that are None and cautions that are empty do not apply here, and are left out."""
    kept = tuple(filter(None, steps))
    return Plan(plan_id, title, kept, Extent.SYSTEM, why, tuple(filter(None, cautions)))


def run_again(situation: Situation, title: str, *more_arguments: str, **variables: str) -> Manual:
    settings = {**situation.command_variables, **variables}
    assignments = [f"{name}={shlex.quote(value)}" for name, value in settings.items()]
    if not situation.command:
        return Manual(title, text="\n".join(f"export {each}" for each in assignments))
    return Manual(
        title, text=" ".join([*assignments, shlex.join(situation.command + more_arguments)])
    )


def pip(situation: Situation, title: str, action: str, *arguments: str) -> Manual:
    """With the user's own installer: uv where the environment is uv's."""
    tool = tool_for(situation)
    if tool.is_uv:
        return Manual(title, tool.command(action, *arguments))
    return Manual(title, (python_of(situation.snapshot), "-m", "pip", action, *arguments))


def package_at_fault(situation: Situation) -> str:
    """The log's word only selects among packages that we know. PACKAGE stands for any other."""
    name = canonicalize_name(situation.finding.details.get("package", ""))
    package = situation.snapshot.packages.get(name) or recipe_named(name)
    return package.name if package else "PACKAGE"


def number(situation: Situation, detail: Detail) -> int | None:
    text = situation.finding.details.get(detail, "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 20 else None


def slurm_job(snapshot: Snapshot) -> str:
    slurm = known(snapshot.host.slurm)
    return slurm.job_id if slurm else ""
