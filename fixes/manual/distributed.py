"""Ranks that cannot meet: the network, a rank that never arrives, or a port that is taken."""

from cudafix.core.model.fact import known
from cudafix.core.model.plan import Manual, Plan
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual.advice import advice, number, run_again, slurm_job

_TORCH_PORT = 29500


def plan(situation: Situation) -> Planned:
    return [_BY_CAUSE[situation.finding.cause](situation)]


def _find_working_transport(situation: Situation) -> Plan:
    host = situation.snapshot.host
    interface = next(iter(host.interfaces), "INTERFACE")
    in_docker = known(host.container) in ("docker", "podman")
    return advice(
        "choose-nccl-transport",
        "Find the transport that fails, and steer NCCL around it",
        run_again(situation, "See which path NCCL chooses", NCCL_DEBUG="INFO"),
        run_again(
            situation,
            "Across nodes, name the interface that they share (`ip -brief address`)",
            NCCL_SOCKET_IFNAME=interface,
            GLOO_SOCKET_IFNAME=interface,
        ),
        run_again(situation, "If this passes, InfiniBand is at fault", NCCL_IB_DISABLE="1"),
        run_again(situation, "If this passes, PCI ACS or the IOMMU is", NCCL_P2P_DISABLE="1"),
        Manual(
            "Give the container the host's network and memory",
            text=f"{host.container} run --network=host --ipc=host --ulimit memlock=-1 IMAGE ...",
        )
        if in_docker
        else None,
        why=f"This node's interfaces are {', '.join(host.interfaces)}." * bool(host.interfaces),
        cautions=["The two DISABLE variables find the fault, and are slow to keep."],
    )


def _find_missing_rank(situation: Situation) -> Plan:
    return advice(
        "find-missing-rank",
        "Find the rank that never arrived",
        run_again(
            situation,
            "Have each rank check its collectives against the others'",
            TORCH_DISTRIBUTED_DEBUG="DETAIL",
            NCCL_DEBUG="INFO",
        ),
        Manual("Keep a log for each rank", text="srun --output=rank-%t.log ...")
        if known(situation.snapshot.host.slurm)
        else Manual("Keep a log for each rank", text="torchrun --log-dir=logs --tee=3 ..."),
        Manual("While it hangs, see where each rank stands", text="py-spy dump --pid PID"),
        Manual(
            "Only if one rank is slow, as when it saves a checkpoint, wait longer",
            text='init_process_group("nccl", timeout=timedelta(hours=1))',
        ),
    )


def _change_port(situation: Situation) -> Plan:
    port = number(situation, "port")
    other = _TORCH_PORT + (2 if port == _TORCH_PORT + 1 else 1)
    # A log's number stays out of commands, like the rest of its text.
    return advice(
        "change-port",
        "Use another port, or end what holds this one",
        Manual(f"See what listens on {f'port {port}' if port else 'it'}", ("ss", "-ltnp")),
        _on_another_port(situation, other),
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
    lines = f"torchrun --master_port={port} ...\nexport MASTER_PORT={port}  # with no launcher"
    return Manual("Run on another port", text=lines)


_BY_CAUSE = {
    "nccl-transport": _find_working_transport,
    "collective-timeout": _find_missing_rank,
    "port-in-use": _change_port,
}
PLANNER = Planner(frozenset(_BY_CAUSE), plan)
