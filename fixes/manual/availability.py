"""A package that cannot be fetched, or that does not exist for this Python or system."""

from cudafix.core import data
from cudafix.core.installers.tool import python_of, tool_for
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Manual, Plan
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual.advice import advice, package_at_fault, pip, run_again

_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT")


def plan(situation: Situation) -> Planned:
    return [_BY_CAUSE[situation.finding.cause](situation)]


def _reach_the_server(situation: Situation) -> Plan:
    snapshot, package = situation.snapshot, package_at_fault(situation)
    said = " ".join(evidence.text for evidence in situation.finding.evidence).lower()
    proxies = [name for name in snapshot.variables if name.lower() in ("http_proxy", "https_proxy")]
    if "certificate" in said:
        bundle = dict.fromkeys(_CERTIFICATE_VARIABLES, "/PATH/TO/CA-BUNDLE.pem")
        first = run_again(situation, "Trust your network's certificate authority", **bundle)
    elif "timed out" in said or "timeout" in said:
        patience = {"PIP_DEFAULT_TIMEOUT": "300", "UV_HTTP_TIMEOUT": "300"}
        first = run_again(situation, "Wait longer for each download", **patience)
    elif proxies:
        first = Manual(f"Check that the proxy in {proxies[0]} is right and lets this host through")
    else:
        first = run_again(situation, "If the network has a proxy", https_proxy="http://PROXY:PORT")
    elsewhere = "on the login node" if known(snapshot.host.slurm) else "where there is a network"
    return advice(
        "reach-server",
        "Reach the server, or bring the files here",
        first,
        Manual(f"Or download them {elsewhere}", ("pip", "download", "--dest", "wheels", package)),
        pip(
            situation,
            "And install those",
            "install",
            "--no-index",
            "--find-links",
            "wheels",
            package,
        ),
        cautions=["Do not turn off certificate checks: packages run code when they install."],
    )


def _find_a_release(situation: Situation) -> Plan:
    snapshot, package = situation.snapshot, package_at_fault(situation)
    target = known(snapshot.target)
    version = known(target.version) if target else None
    python = f"Python {version.major}.{version.minor}" if version else "this Python"
    processor = f" on {snapshot.host.machine}" if snapshot.probed else ""
    settled = data.torch_releases()[-1].pythons[1]
    cuda_builds = f"{situation.sources.torch_index}/cuNNN"
    return advice(
        "choose-available-release",
        f"Choose a release that exists for {python}{processor}",
        Manual(
            "List those that do", (python_of(snapshot), "-m", "pip", "index", "versions", package)
        ),
        Manual("A +cuNNN build is only on PyTorch's index", text=f"--extra-index-url {cuda_builds}")
        if package in ("PACKAGE", "torch", "torchvision", "torchaudio")
        else None,
        Manual(
            "Or make an environment with a Python it supports", text=f"uv venv --python {settled}"
        ),
    )


def _loosen_pins(situation: Situation) -> Plan:
    uses_uv = tool_for(situation).is_uv
    return advice(
        "loosen-pins",
        "Keep the pin that matters, and let the others follow",
        pip(situation, "See what is already at odds", "check"),
        Manual(
            "Drop the pins on torch, its companions and nvidia-* where another package sets them"
        ),
        pip(
            situation,
            "Resolve the rest together, first on trial",
            "install",
            "--dry-run",
            "PACKAGES",
        ),
        Manual("If two packages need different torches, give each its own environment"),
        cautions=[
            f"{'--override' if uses_uv else '--no-deps'} only moves the failure to import time."
        ],
    )


def _change_platform(situation: Situation) -> Plan:
    host = situation.snapshot.host
    if host.system == "Windows":
        step = Manual(
            "Install WSL 2, which uses the Windows driver, and work there", ("wsl", "--install")
        )
    elif host.system == "Darwin":
        step = Manual("Use a Linux machine with an NVIDIA GPU: macOS has no CUDA")
    else:
        step = Manual(
            f"Look for a build for {host.machine}, as in NVIDIA's NGC images, or build it"
        )
    marker = 'sys_platform == "linux" and platform_machine == "x86_64"'
    return advice(
        "change-platform",
        "Use a platform that the package supports, or do without it",
        step,
        Manual(
            "Or leave it out here",
            text=f"{package_at_fault(situation)}; {marker}",
        ),
    )


def _complete_windows(situation: Situation) -> Plan:
    return advice(
        "install-windows-component",
        "Install the missing part of Windows' C++ tools",
        Manual(
            "For a DLL that does not load", ("winget", "install", "Microsoft.VCRedist.2015+.x64")
        ),
        Manual("For `No CUDA toolset`, run CUDA's installer with Visual Studio Integration ticked"),
        Manual(
            "Or build without that integration, in the x64 Native Tools prompt",
            text="set CMAKE_GENERATOR=Ninja",
        ),
    )


def _avoid_newer_glibc(situation: Situation) -> Plan:
    host, package = situation.snapshot.host, package_at_fault(situation)
    glibc = f"glibc {host.glibc}" if known(host.glibc) else "this glibc"
    runner = "apptainer exec --nv docker://" if known(host.slurm) else "docker run --gpus all "
    return advice(
        "avoid-newer-glibc",
        f"Use a build that needs no more than {glibc}",
        pip(situation, "Take an older release", "install", f"{package}==OLDER_VERSION"),
        Manual("Or build it on this machine, from its source"),
        Manual("Or run on a newer system", text=f"{runner}ubuntu:24.04 ..."),
        cautions=["Never replace the system's glibc or put another on LD_LIBRARY_PATH."],
    )


_BY_CAUSE = {
    "download-failed": _reach_the_server,
    "no-matching-wheel": _find_a_release,
    "dependency-conflict": _loosen_pins,
    "platform-unsupported": _change_platform,
    "windows-component-missing": _complete_windows,
    "glibc-too-old": _avoid_newer_glibc,
}
PLANNER = Planner(frozenset(_BY_CAUSE), plan)
