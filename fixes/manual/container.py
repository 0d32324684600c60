"""Start a container with what it lacks: its GPUs, or shared memory."""

from cudafix.core.model.fact import known
from cudafix.core.model.plan import Manual, Plan
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.model.units import human_size
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual import distribution
from cudafix.fixes.manual.advice import advice
from cudafix.fixes.manual.distribution import as_root

_TOOLKIT_GUIDE = "https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/"
_WITH_GPUS = {
    "docker": "docker run --gpus all IMAGE ...",
    "podman": "podman run --device nvidia.com/gpu=all IMAGE ...",
    "apptainer": "apptainer exec --nv IMAGE ...",
    "enroot": "NVIDIA_VISIBLE_DEVICES=all enroot start IMAGE ...",
    "kubernetes": "resources:\n  limits:\n    nvidia.com/gpu: 1",
}
_SHM_IN_A_POD = (
    "volumes:\n  - {name: shm, emptyDir: {medium: Memory}}\n"
    "volumeMounts:\n  - {name: shm, mountPath: /dev/shm}"
)


def plan(situation: Situation) -> Planned:
    snapshot, cause = situation.snapshot, situation.finding.cause
    if cause == "shared-memory-too-small":
        return [_enlarge_shared_memory(snapshot)]
    if cause == "container-lost-gpu":
        return [_keep_gpus(snapshot)]
    runs_podman = any(word.endswith("podman") for word in situation.command[:2])
    if known(snapshot.host.container) and not runs_podman and "docker" not in situation.command[:2]:
        return [give_gpus(snapshot)]
    return [_set_up_host(snapshot, runs_podman)]


def give_gpus(snapshot: Snapshot) -> Plan:
    """For one who is inside the container."""
    runtime = known(snapshot.host.container) or "docker"
    capabilities = snapshot.variables.get("NVIDIA_DRIVER_CAPABILITIES", "all").split(",")
    compute = Manual("Ask for CUDA too", text="NVIDIA_DRIVER_CAPABILITIES=compute,utility")
    title = "Add this to the container in the pod" if runtime == "kubernetes" else "Start it again"
    return advice(
        "give-container-gpus",
        "Start this container with its GPUs",
        Manual(title, text=_WITH_GPUS.get(runtime, _WITH_GPUS["docker"])),
        None if {"all", "compute"}.intersection(capabilities) else compute,
        Manual(
            "If that is refused, the host needs NVIDIA's container toolkit",
            text=f"# {_TOOLKIT_GUIDE}",
        )
        if runtime != "apptainer"
        else None,
        why="The driver belongs to the host, and is passed in only when a container starts.",
        cautions=["An image build never has a GPU: move steps that need one to run time."],
    )


def _set_up_host(snapshot: Snapshot, for_podman: bool) -> Plan:
    host, package = snapshot.host, "nvidia-container-toolkit"
    names = dict.fromkeys(("apt", "dnf", "zypper", "pacman"), package)
    install = (
        Manual("Add NVIDIA's container toolkit repository", text=f"# {_TOOLKIT_GUIDE}"),
        *distribution.install(host, package, names),
    )
    docker = (
        as_root(host, "Register it", "nvidia-ctk", "runtime", "configure", "--runtime=docker"),
        as_root(
            host, "Restart Docker, which stops its containers", "systemctl", "restart", "docker"
        ),
    )
    return advice(
        "give-container-gpus",
        "Let containers on this host use its GPUs",
        Manual("Check that the host's own driver works", ("nvidia-smi",))
        if not known(snapshot.hardware.driver)
        else None,
        *(() if "nvidia-ctk" in snapshot.tools else install),
        *((_describe_gpus(snapshot),) if for_podman else docker),
        Manual(
            "Start the container with them", text=_WITH_GPUS["podman" if for_podman else "docker"]
        ),
    )


def _describe_gpus(snapshot: Snapshot) -> Manual:
    command = ("nvidia-ctk", "cdi", "generate", "--output=/etc/cdi/nvidia.yaml")
    if known(snapshot.host.container):
        return Manual("On the host, describe the GPUs as devices", ("sudo", *command))
    return as_root(snapshot.host, "Describe the GPUs as devices", *command)


def _keep_gpus(snapshot: Snapshot) -> Plan:
    why = "When systemd reloads on the host, it drops the devices that NVIDIA's hook had added."
    if known(snapshot.host.container) == "kubernetes":
        return advice(
            "restart-container",
            "Restart the pod",
            Manual(
                "Delete it, so that it is made again",
                text=f"kubectl delete pod {snapshot.host.name}",
            ),
            Manual("To keep it from recurring, have the cluster's admins pass GPUs through CDI"),
            why=why,
        )
    runtime = "podman" if known(snapshot.host.container) == "podman" else "docker"
    return advice(
        "restart-container",
        "Restart the container, and pass its GPUs so that they stay",
        Manual("On the host, get the GPUs back now", text=f"{runtime} restart CONTAINER"),
        _describe_gpus(snapshot),
        Manual(
            "From now on, start it so", text=f"{runtime} run --device nvidia.com/gpu=all IMAGE ..."
        ),
        why=why,
    )


def _enlarge_shared_memory(snapshot: Snapshot) -> Plan:
    host, space = snapshot.host, known(snapshot.host.shared_memory)
    runtime = known(host.container) if snapshot.probed else "docker"
    size = f"{max(8, 2 * space.total >> 30) if space else 8}g"
    if space and space.free < space.total // 2:
        step = Manual("Remove what ended jobs left there", ("ls", "-lhS", "/dev/shm"))
    elif runtime == "kubernetes":
        step = Manual("Mount memory there, in the pod and its container", text=_SHM_IN_A_POD)
    elif runtime in ("docker", "podman"):
        step = Manual(
            "Start the container with more", text=f"{runtime} run --shm-size={size} IMAGE ..."
        )
    else:
        step = as_root(host, "Enlarge it", "mount", "-o", f"remount,size={size}", "/dev/shm")
    return advice(
        "enlarge-shared-memory",
        "Make room in /dev/shm",
        step,
        Manual(
            "Or pass less through it, at a cost in speed", text="DataLoader(..., num_workers=0)"
        ),
        why=f"/dev/shm has {human_size(space.free)} free of {human_size(space.total)}."
        if space
        else "",
    )


PLANNER = Planner(
    frozenset({"container-gpu-missing", "container-lost-gpu", "shared-memory-too-small"}), plan
)
