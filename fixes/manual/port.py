"""Move a launcher off a port that is taken."""

import re

from cudafix.core.model.plan import Manual, Plan
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual.advice import advice, may_name_torch, number, run_again, slurm_job

_TORCH_PORT = 29500


def plan(situation: Situation) -> Planned:
    return [_change_port(situation)]


def _change_port(situation: Situation) -> Plan:
    port = number(situation, "port")
    other = _TORCH_PORT + (2 if port == _TORCH_PORT + 1 else 1)
    # A log's number stays out of commands, like the rest of its text.
    return advice(
        "change-port",
        "Use another port, or end what holds this one",
        Manual(f"See what listens on {f'port {port}' if port else 'it'}", ("ss", "-ltnp")),
        _on_another_port(situation, other),
        Manual("If several launchers make up one job, give each its own --node_rank")
        if may_name_torch(situation) and not situation.command
        else None,
        Manual(
            "In a job script, give each job its own",
            text="export MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))",
        )
        if slurm_job(situation.snapshot)
        else None,
    )


def _on_another_port(situation: Situation, port: int) -> Manual:
    """Launchers overwrite MASTER_PORT, so each needs its own option."""
    options = {
        "torchrun": "--master_port",
        "torch.distributed.run": "--master_port",
        "torch.distributed.launch": "--master_port",
        "deepspeed": "--master_port",
        "launch": "--main_process_port",  # accelerate's
    }
    command = situation.command
    for position, word in enumerate(command, 1):
        if option := options.get(word.rpartition("/")[2]):
            if any("_port" in later or "-port" in later or "rdzv" in later for later in command):
                return Manual(f"Change the port that the command names to {port}")
            changed = (*command[:position], f"{option}={port}", *command[position:])
            return Manual("Run on another port", changed)
    if command:
        return run_again(situation, "Run on another port", MASTER_PORT=str(port))
    is_server = re.search("(?i)uvicorn|gradio|Bind for|flask|api_server", situation.finding.context)
    if is_server or not may_name_torch(situation):
        return Manual("Give the server another port, with its own option", text="--port 8001")
    lines = f"torchrun --master_port={port} ...\nexport MASTER_PORT={port}  # with no launcher"
    return Manual("Run on another port", text=lines)


PLANNER = Planner(frozenset({"port-in-use"}), plan)
