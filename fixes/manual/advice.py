"""What every manual plan is made of. Nothing from a log gets into a step's command or text."""

import shlex
from collections.abc import Iterable

from cudafix.core.diagnosis.causes import CAUSES
from cudafix.core.frameworks.fit import has_other_vendor
from cudafix.core.frameworks.registry import framework_of
from cudafix.core.installers.tool import python_of, tool_for
from cudafix.core.model.fact import known
from cudafix.core.model.finding import Detail
from cudafix.core.model.plan import Extent, Manual, Plan
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.session.situation import Situation

_FRAMEWORK_WORDS = {
    "torch": r"\b(?:py)?torch(?:run|vision|audio|_DISTRIBUTED\w+)?\b",
    "jax": r"\bjax",
    "tensorflow": "tensorflow",
    "onnxruntime": "onnxruntime",
}
_CUDA_WHEELS = (
    r"/cu\d{3}|\[(?:and-)?cu|-cu1\d|-gpu\b|cupy-cuda|\+cu\d"
    r"|(?:install|versions).* (?:triton|nvidia-)"
)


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


def framework_at_fault(situation: Situation) -> str:
    """The one in the log, or else an installed torch. Advice must name no other."""
    named = situation.finding.details.get("framework", "")
    if framework_of(named) or named == "paddle":
        return named
    return "torch" if known(situation.snapshot.torch) else ""


def ruled_out(situation: Situation) -> tuple[str, ...]:
    """Patterns for absent frameworks, and for CUDA's wheels beside another maker's GPU."""
    snapshot, finding = situation.snapshot, situation.finding
    said = (CAUSES[finding.cause].summary, finding.context, *finding.details.values())
    seen = " ".join([*said, *snapshot.packages]).lower()
    is_known = snapshot.probed or "framework" in finding.details
    absent = [words for name, words in _FRAMEWORK_WORDS.items() if is_known and name not in seen]
    return (*absent, *([_CUDA_WHEELS] if has_other_vendor(snapshot) else []))


def may_name_torch(situation: Situation) -> bool:
    return _FRAMEWORK_WORDS["torch"] not in ruled_out(situation)


def scheduler_of(situation: Situation) -> str:
    named = situation.finding.details.get("scheduler", "")
    if named in ("slurm", "pbs", "lsf", "kubernetes"):
        return named
    return "slurm" if known(situation.snapshot.host.slurm) else ""


def number(situation: Situation, detail: Detail) -> int | None:
    text = situation.finding.details.get(detail, "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 20 else None


def slurm_job(snapshot: Snapshot) -> str:
    slurm = known(snapshot.host.slurm)
    return slurm.job_id if slurm else ""
