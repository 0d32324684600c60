"""Install or upgrade the NVIDIA driver.

Package names follow NVIDIA's Driver Installation Guide (releases 590 to 620, read on 2026-12-25)
and Ubuntu's own archive. None of them has been run here: that takes a GPU.
"""

from cudafix.core import data
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Manual, Plan
from cudafix.core.model.snapshot import Host, Snapshot
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual import distribution
from cudafix.fixes.manual.advice import advice
from cudafix.fixes.manual.container import give_gpus
from cudafix.fixes.manual.distribution import as_root
from cudafix.fixes.manual.gpu_request import request_from_slurm

_SUPPORTED_LONG_TERM = (580, 620)
_FIRST_FOR_OPEN_MODULES = 75
_GUIDE = "https://docs.nvidia.com/datacenter/tesla/driver-installation-guide/"
_CONFIRM = Manual("Confirm that the driver sees the GPU", ("nvidia-smi",))


def plan(situation: Situation) -> Planned:
    snapshot = situation.snapshot
    host, hardware = snapshot.host, snapshot.hardware
    if situation.finding.cause == "driver-too-old":
        return _upgrade(snapshot)
    if known(host.container):
        return [give_gpus(snapshot)]
    if (slurm := known(host.slurm)) and not slurm.gpus_granted:
        return [request_from_slurm(situation)]
    if host.wsl or host.system == "Windows" or host.jetson:
        return [_elsewhere(host, _branch(snapshot, 0))]
    if known(hardware.kernel_module) or known(hardware.driver):
        return [_restore_libraries(snapshot)]
    if snapshot.probed and not hardware.pci_cards and not hardware.assumed:
        return [_no_card()]
    install = _install(snapshot, _branch(snapshot, 0), "install-driver", "Install NVIDIA driver")
    return [_load_module(host), install] if known(hardware.libcuda) else [install]


def _upgrade(snapshot: Snapshot) -> list[Plan]:
    needed, host = _needed_branch(snapshot), snapshot.host
    branch = _branch(snapshot, needed)
    if branch < needed:
        return [
            advice(
                "use-older-cuda",
                "Use packages built for an older CUDA",
                Manual(f"Install builds for CUDA {data.cuda_of_driver(str(branch))} or older"),
                why=f"This GPU's last driver is {branch}, and this CUDA needs {needed}.",
            )
        ]
    if host.wsl or host.system == "Windows" or host.jetson:
        return [_elsewhere(host, branch)]
    return [_install(snapshot, branch, "upgrade-driver", "Upgrade the driver to")]


def _needed_branch(snapshot: Snapshot) -> int:
    """torch needs a driver of its major. PTX from a newer toolkit needs that toolkit's own."""
    driver, toolkit = known(snapshot.hardware.driver), known(snapshot.build_toolkit)
    cuda = snapshot.torch_cuda
    if cuda and (driver is None or driver.cuda.major < cuda.major):
        return data.minimum_driver(cuda) or data.cuda_releases()[-1].driver_branch
    in_use = filter(None, (cuda, known(toolkit.version) if toolkit else None))
    newer = [version for version in in_use if driver and version > driver.cuda]
    if newer and (release := data.cuda_release(max(newer))):
        return release.driver_branch
    current = driver.version.partition(".")[0] if driver else ""
    return int(current) + 1 if current.isdecimal() else 0


def _branch(snapshot: Snapshot, needed: int) -> int:
    """The oldest long-term branch that is new enough, unless a GPU's support ended earlier."""
    generations = list(filter(None, map(data.generation, snapshot.hardware.capabilities)))
    firsts = (data.cuda_release(each.first_cuda) for each in generations if each.first_cuda)
    needed = max([needed, *(release.driver_branch for release in firsts if release)])
    branch = next((each for each in _SUPPORTED_LONG_TERM if each >= needed), needed)
    return min([branch, *(each.last_driver for each in generations if each.last_driver)])


def _install(snapshot: Snapshot, branch: int, plan_id: str, title: str) -> Plan:
    host, hardware = snapshot.host, snapshot.hardware
    is_open = all(each >= _FIRST_FOR_OPEN_MODULES for each in hardware.capabilities)
    if known(host.container):
        modules = "open" if is_open else "proprietary"
        return advice(
            plan_id,
            f"{title} {branch} on the host",
            Manual(
                f"On the host, install driver {branch} with the {modules} kernel modules",
                text=f"# {_GUIDE}",
            ),
            Manual("Reboot the host and start the container again"),
            why="A container uses its host's driver. One installed inside it would clash.",
            cautions=[_would_not_be_enough(snapshot)],
        )
    return advice(
        plan_id,
        f"{title} {branch}",
        *_packages(host, branch, is_open, hardware.nvswitch),
        as_root(host, "Reboot", "reboot"),
        _CONFIRM,
        why=f"Driver {branch} runs CUDA {data.cuda_of_driver(str(branch))} and everything older.",
        cautions=[
            _would_not_be_enough(snapshot),
            "The reboot ends every job on this machine.",
            "Secure Boot is on: enrol the module's key when asked." if host.secure_boot else "",
            "nouveau holds the GPU until the reboot." if "nouveau" in hardware.modules else "",
            "On a cluster this is for its admins: `sinfo -o '%P %G %f'` may show newer nodes."
            if known(host.slurm)
            else "",
        ],
    )


def _packages(host: Host, branch: int, is_open: bool, has_nvswitch: bool) -> tuple[Manual, ...]:
    what, manager = f"driver {branch}", distribution.package_manager(host)
    if distribution.is_like(host, "ubuntu"):
        name = f"nvidia-driver-{branch}{'-server' * has_nvswitch}{'-open' * is_open}"
        fabric = f" nvidia-fabricmanager-{branch}" if has_nvswitch else ""
        return distribution.install(host, what, {"apt": name + fabric})
    if manager == "pacman":
        old = {"pacman": "nvidia-open-dkms nvidia-utils"} if is_open else {}
        return distribution.install(host, what if is_open else f"nvidia-{branch}xx-dkms", old)
    repository = Manual("Add NVIDIA's CUDA repository if it is not there yet", text=f"# {_GUIDE}")
    names = ("nvidia-open" if is_open else "cuda-drivers") + " nvidia-fabricmanager" * has_nvswitch
    if manager == "apt":
        pin = f"linux-headers-{host.kernel} nvidia-driver-pinning-{branch}"
        return (
            repository,
            *distribution.install(host, "the kernel's headers and the branch's pin", {"apt": pin}),
            distribution.install(host, what, {"apt": names})[-1],
        )
    if manager == "dnf":
        install = distribution.install(host, what, {"dnf": f"--allowerasing {names}"})
        return (repository, _choose_dnf_branch(host, branch, is_open), *install)
    if manager == "zypper":
        return (repository, *distribution.install(host, what, {"zypper": names}))
    return (
        Manual(f"Install {what} as NVIDIA's guide says for the distribution", text=f"# {_GUIDE}"),
    )


def _choose_dnf_branch(host: Host, branch: int, is_open: bool) -> Manual:
    title = f"Keep to branch {branch}"
    if host.distribution_version.partition(".")[0] in ("8", "9", "2023"):
        stream = f"nvidia-driver:{branch}-{'open' if is_open else 'dkms'}"
        return as_root(host, title, "dnf", "module", "switch-to", stream)
    return as_root(host, title, "dnf", "versionlock", "add", f"*nvidia*{branch}*")


def _would_not_be_enough(snapshot: Snapshot) -> str:
    torch = known(snapshot.torch)
    archs = known(torch.archs) if torch else None
    for capability in snapshot.hardware.capabilities:
        if torch and archs and not data.runs_on(capability, archs, torch.ptx):
            return f"This torch has no kernels for sm_{capability}, so it must be replaced too."
    return ""


def _elsewhere(host: Host, branch: int) -> Plan:
    """Where the driver is no package of this system."""
    if host.jetson:
        step = as_root(
            host, "Install the JetPack that holds it", "apt-get", "install", "nvidia-jetpack"
        )
        why = "A Jetson's driver is part of JetPack, and torch must be the build for that JetPack."
        return advice("upgrade-driver", "Update JetPack", step, why=why)
    return advice(
        "upgrade-driver",
        f"Install NVIDIA's Windows driver, {branch} or later",
        Manual("In Windows, install the driver", text="# https://www.nvidia.com/drivers"),
        Manual("In PowerShell, update and restart WSL", text="wsl --update\nwsl --shutdown")
        if host.wsl
        else Manual("Restart Windows"),
        _CONFIRM,
        cautions=["Never install a Linux driver in WSL: it hides /usr/lib/wsl/lib." * host.wsl],
    )


def _load_module(host: Host) -> Plan:
    return advice(
        "load-driver",
        "Load the driver that is installed",
        as_root(host, "Load its kernel module", "modprobe", "nvidia"),
        as_root(
            host, f"If there is none for kernel {host.kernel}, build it", "dkms", "autoinstall"
        ),
        _CONFIRM,
        why="Its libraries are here but its module is not loaded, as after a kernel update.",
        cautions=[
            "Secure Boot is on, and refuses a module whose key is not enrolled." * host.secure_boot
        ],
    )


def _restore_libraries(snapshot: Snapshot) -> Plan:
    libcuda, host = known(snapshot.hardware.libcuda), snapshot.host
    if libcuda and "stubs" in libcuda.parts:
        step = Manual(f"Take {libcuda.parent} off LD_LIBRARY_PATH, and remove any link to it")
        why = "That libcuda only satisfies the linker, and hides the driver's own."
        return advice(
            "restore-libcuda", "Stop loading the toolkit's stub of libcuda", step, why=why
        )
    return advice(
        "restore-libcuda",
        "Make the driver's libcuda.so.1 loadable",
        as_root(host, "Refresh the loader's cache", "ldconfig"),
        Manual("See whether it is listed", text="ldconfig -p | grep libcuda.so.1"),
        Manual(
            "If it is not, install the driver's compute libraries at the module's version",
            text="cat /sys/module/nvidia/version",
        ),
        why="The driver itself is loaded.",
    )


def _no_card() -> Plan:
    return advice(
        "use-gpu-machine",
        "Run this on a machine with an NVIDIA GPU",
        Manual("Confirm that there is none here", ("lspci", "-d", "10de:")),
        Manual("Move to a machine that has one, or have the program use the CPU"),
        why="No NVIDIA card is on this machine's PCI bus, so a driver would not help.",
    )


PLANNER = Planner(frozenset({"driver-missing", "driver-too-old"}), plan)
