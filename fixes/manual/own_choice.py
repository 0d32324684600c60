"""Choose versions by hand: the last option, for when too little is known for the solver."""

from cudafix.core import data
from cudafix.core.data.recipes import bitsandbytes_repository
from cudafix.core.frameworks.solver import Needs, solve
from cudafix.core.installers.tool import python_of
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Manual, Plan
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual.advice import advice, package_at_fault, pip

_OTHER_FRAMEWORKS = {
    "jax": "jax[cuda12]",
    "jaxlib": "jax[cuda12]",
    "tensorflow": "tensorflow[and-cuda]",
    "onnxruntime": "onnxruntime-gpu",
}
_TORCHTEXT_FOR: dict[tuple[int, ...], str] = {
    (1, 13): "0.14",
    (2, 0): "0.15",
    (2, 1): "0.16",
    (2, 2): "0.17",
    (2, 3): "0.18",
}


def plan(situation: Situation) -> Planned:
    return [_BY_CAUSE[situation.finding.cause](situation)]


def _cuda_build(situation: Situation) -> Plan:
    if other := _OTHER_FRAMEWORKS.get(situation.finding.details.get("package", "")):
        step = pip(situation, "Install it in place of the CPU one", "install", "--upgrade", other)
        return advice("choose-build-by-hand", f"Install {other} yourself", step)
    if situation.snapshot.host.system == "Darwin":
        step = Manual("Use Apple's GPU instead", text='torch.device("mps")')
        return advice("choose-build-by-hand", "Do without CUDA: macOS has none", step)
    return advice(
        "choose-build-by-hand",
        "Choose a build of torch yourself",
        *_choose_torch(situation),
    )


def _choose_torch(situation: Situation) -> tuple[Manual, ...]:
    if situation.snapshot.host.jetson:
        return (Manual("Install NVIDIA's torch for this JetPack: ordinary builds lack Jetsons"),)
    solutions = solve(situation.snapshot, Needs(gpu=True))
    torch = next((each.torch for each in solutions if each.moves_torch), None)
    index = f"{situation.sources.torch_index}/{torch.variant if torch else 'cuNNN'}"
    family = [f"torch=={torch.version}" if torch else "torch", *_companions(situation)]
    title = f"Install torch from the index of {'the build that fits' if torch else 'that build'}"
    install = pip(situation, title, "install", "--force-reinstall", "--index-url", index, *family)
    if torch:
        return (install,)
    return Manual(
        "On the machine with the GPU, learn which build fits", ("cudafix", "check")
    ), install


def _kernels_for_gpu(situation: Situation) -> Plan:
    capabilities, package = situation.snapshot.hardware.capabilities, package_at_fault(situation)
    archs = ";".join(map(data.dotted, capabilities)) or "X.Y"
    before_ampere = not capabilities or capabilities[0] < 80
    return advice(
        "choose-build-by-hand",
        "Use code that this GPU can run",
        *(_choose_torch(situation) if package in ("torch", "PACKAGE") else ()),
        Manual(
            "If an extension lacks the kernels, rebuild it under this",
            text=f"export TORCH_CUDA_ARCH_LIST='{archs}'",
        )
        if package != "torch"
        else None,
        Manual(
            "Below compute capability 8.0, do without FlashAttention 2 and bfloat16",
            text='from_pretrained(..., attn_implementation="sdpa", torch_dtype=torch.float16)',
        )
        if before_ampere and package != "torch"
        else None,
    )


def _together(situation: Situation) -> Plan:
    if situation.finding.details.get("package") == "torchtext":
        return _torchtext(situation)
    torch = known(situation.snapshot.torch)
    is_upgrade = situation.finding.cause == "torch-too-old"
    variant = torch.variant if torch and torch.variant else "cuNNN"
    first = f"torch=={torch.version}" if torch and not is_upgrade else "torch"
    index = ("--index-url", f"{situation.sources.torch_index}/{variant}")
    title = "Upgrade torch with its companions" if is_upgrade else "Reinstall torch's companions"
    how = "--upgrade" if is_upgrade else "--force-reinstall"
    return advice(
        "choose-build-by-hand",
        f"{title} yourself",
        pip(
            situation,
            "Take all from one index, in one command",
            "install",
            how,
            *index,
            first,
            *_companions(situation),
        ),
        pip(situation, "Or keep torch", "install", f"{package_at_fault(situation)}==OLDER_VERSION")
        if is_upgrade
        else None,
        cautions=["Extensions compiled for the present torch must then be rebuilt." * is_upgrade],
    )


def _torchtext(situation: Situation) -> Plan:
    torch = known(situation.snapshot.torch)
    matching = _TORCHTEXT_FOR.get(torch.version.release[:2]) if torch else None
    if torch and matching:
        pins = (f"torchtext=={matching}.*", f"torch=={torch.version}")
        step = pip(situation, "Take the release for this torch", "install", *pins)
        return advice("choose-build-by-hand", "Match torchtext to torch yourself", step)
    last_pair = ("torchtext==0.18.0", "torch==2.3.1", *_companions(situation))
    return advice(
        "choose-build-by-hand",
        "Do without torchtext, or go back to torch 2.3",
        pip(situation, "If your code does not use it", "uninstall", "torchtext"),
        pip(situation, "Or, best in an environment of its own", "install", *last_pair),
        why="torchtext is no longer developed. Its last release, 0.18, was built for torch 2.3.",
    )


def _triton(situation: Situation) -> Plan:
    torch = known(situation.snapshot.torch)
    release = data.torch_release(torch.version) if torch else None
    name = "triton-windows" if situation.snapshot.host.system == "Windows" else "triton"
    pin = release.triton if release and name == "triton" else ""
    return advice(
        "choose-build-by-hand",
        "Install Triton yourself",
        pip(situation, "Take the release that torch asks for", "install", name + pin),
        Manual("Or do without torch.compile", text="export TORCHDYNAMO_DISABLE=1"),
    )


def _numpy(situation: Situation) -> Plan:
    return advice(
        "choose-build-by-hand",
        "Match NumPy and the packages built against it yourself",
        pip(
            situation,
            "Upgrade the package that fails",
            "install",
            "--upgrade",
            package_at_fault(situation),
        ),
        pip(situation, "Or, if it was built for NumPy 1", "install", "numpy<2"),
    )


def _bitsandbytes(situation: Situation) -> Plan:
    snapshot = situation.snapshot
    url = f"{situation.sources.code_host}/{bitsandbytes_repository()}"
    return advice(
        "choose-build-by-hand",
        "Upgrade or build bitsandbytes yourself",
        Manual("Let it choose its binary", ("unset", "BNB_CUDA_VERSION"))
        if "BNB_CUDA_VERSION" in snapshot.variables
        else None,
        pip(situation, "Take the newest", "install", "--upgrade", "--no-deps", "bitsandbytes"),
        Manual("Or clone it", ("git", "clone", url)),
        Manual("Build it", text="cd bitsandbytes\ncmake -DCOMPUTE_BACKEND=cuda -S .\nmake"),
        pip(situation, "And install that", "install", "--no-deps", "."),
        Manual("Check it where there is a GPU", (python_of(snapshot), "-m", "bitsandbytes")),
    )


def _companions(situation: Situation) -> list[str]:
    snapshot = situation.snapshot
    return [each.name for each in snapshot.companions] or (
        [] if snapshot.probed else ["torchvision"]
    )


_BY_CAUSE = {
    "torch-cpu-only": _cuda_build,
    "gpu-arch-unsupported": _kernels_for_gpu,
    "companion-mismatch": _together,
    "torch-too-old": _together,
    "triton-missing": _triton,
    "numpy-abi-mismatch": _numpy,
    "bnb-binary-missing": _bitsandbytes,
}
PLANNER = Planner(frozenset(_BY_CAUSE), plan, rank=1)
