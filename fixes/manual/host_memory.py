"""Out of main memory, in a run or in a build."""

from cudafix.core.model.fact import known
from cudafix.core.model.plan import Manual
from cudafix.core.model.snapshot import Host
from cudafix.core.model.units import human_size
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual.advice import (
    advice,
    framework_at_fault,
    run_again,
    scheduler_of,
    slurm_job,
)
from cudafix.fixes.manual.distribution import as_root

_REQUESTS = {"slurm": "#SBATCH --mem={}G", "pbs": "#PBS -l mem={}gb", "lsf": "#BSUB -M {}GB"}


def plan(situation: Situation) -> Planned:
    snapshot = situation.snapshot
    host, job = snapshot.host, slurm_job(snapshot)
    if situation.finding.cause == "build-out-of-memory":
        one_job = run_again(situation, "Compile one file at a time", MAX_JOBS="1", NVCC_THREADS="1")
        title = "Build with one job, or with more memory"
        return [advice("add-memory", title, one_job, _more(situation), why=_how_much(host))]
    accounting = ("sacct", *(("-j", job) if job else ()), "--format=JobID,State,ReqMem,MaxRSS")
    in_torch = (
        Manual("Use fewer workers: each copies the data", text="DataLoader(..., num_workers=2)"),
        Manual("Map checkpoints instead of reading them", text="torch.load(path, mmap=True)"),
    )
    return [
        advice(
            "add-memory",
            "Use less main memory, or get more",
            Manual("See how much the job used", accounting)
            if scheduler_of(situation) == "slurm"
            else as_root(host, "Confirm it: look for `Killed process`", "dmesg", "--ctime"),
            Manual("Load less at once: fewer processes, a smaller batch, or a smaller model"),
            *(in_torch if framework_at_fault(situation) == "torch" else ()),
            _more(situation),
            why=_how_much(host),
        )
    ]


def _more(situation: Situation) -> Manual | None:
    host, scheduler = situation.snapshot.host, scheduler_of(situation)
    limit = known(host.memory_limit)
    doubled = max(2 * limit >> 30, 4) if limit else 64
    if scheduler in _REQUESTS:
        return Manual("Or ask the scheduler for more", text=_REQUESTS[scheduler].format(doubled))
    if scheduler or (limit and known(host.container) == "kubernetes"):
        limits = f"resources:\n  limits:\n    memory: {doubled}Gi"
        return Manual("Or raise the pod's limit", text=limits)
    if limit and (runtime := known(host.container)) in ("docker", "podman"):
        return Manual("Or raise the limit", text=f"{runtime} run --memory={doubled}g IMAGE ...")
    if host.wsl:
        title = "Or give WSL more than half the RAM, in %UserProfile%\\.wslconfig, and restart it"
        return Manual(title, text="[wsl2]\nmemory=SIZE_IN_GB\nswap=32GB")
    if host.system == "Windows":
        return Manual("Or enlarge the paging file, under Advanced system settings")
    if known(host.container) or host.system != "Linux":
        return None
    sudo = "" if host.is_root else "sudo "
    lines = ("fallocate -l 32G", "chmod 600", "mkswap", "swapon")
    return Manual("Or add swap", text="\n".join(f"{sudo}{line} /swapfile-extra" for line in lines))


def _how_much(host: Host) -> str:
    if limit := known(host.memory_limit):
        return f"This job or container is limited to {human_size(limit)}."
    available = known(host.memory_available)
    return f"{human_size(available)} is available now." if available else ""


PLANNER = Planner(frozenset({"host-out-of-memory", "build-out-of-memory"}), plan)
