"""Install a CUDA toolkit or a host compiler for the whole machine."""

from packaging.version import Version

from cudafix.core import data
from cudafix.core.frameworks.toolchain import choose_gcc, choose_toolkit
from cudafix.core.installers.tool import python_of
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Manual, Plan
from cudafix.core.model.snapshot import Host, Snapshot
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual import distribution
from cudafix.fixes.manual.advice import advice, framework_at_fault, number, run_again

_TOOLKIT_CAUSES = frozenset(
    {
        "nvcc-missing",
        "toolkit-torch-mismatch",
        "toolkit-too-old",
        "toolkit-too-new",
        "cuda-headers-missing",
        "cuda-headers-mixed",
        "system-headers-incompatible",
        "link-library-missing",
    }
)
_COMPILER_CAUSES = frozenset(
    {"host-compiler-missing", "host-compiler-too-new", "host-compiler-too-old"}
)
_ARCHIVE = "https://developer.nvidia.com/cuda-toolkit-archive"
_BESIDE_THE_TOOLKIT = ("cudnn", "nccl")


def plan(situation: Situation) -> Planned:
    snapshot, finding = situation.snapshot, situation.finding
    if finding.cause in _COMPILER_CAUSES:
        return [_compiler(situation)]
    library = finding.details.get("library", "")
    component = data.component_of_header(finding.details.get("header", ""))
    component = component or data.component_of_library(library)
    if finding.cause == "link-library-missing":
        if library.partition(".")[0] in ("cuda", "libcuda"):
            return [_link_to_stub(situation)]
        if library and component is None:
            return []
    if component and component.name in _BESIDE_THE_TOOLKIT:
        return [_component(snapshot, component)]
    return [_toolkit(situation)]


def _toolkit(situation: Situation) -> Plan:
    host, cuda = situation.snapshot.host, _wanted_toolkit(situation)
    if cuda is None:
        return _any_toolkit(situation)
    home = f"/usr/local/cuda-{cuda}"
    use = f'export CUDA_HOME={home}\nexport PATH="$CUDA_HOME/bin:$PATH"'
    steps: tuple[Manual, ...]
    if host.system == "Windows":
        steps = (Manual("Run its installer, and open a new shell", text=f"# {_ARCHIVE}"),)
    elif known(host.slurm) and not known(host.container):
        steps = (
            Manual("Load the cluster's own", text=f"module avail cuda\nmodule load cuda/{cuda}"),
        )
    else:
        package = f"cuda-toolkit-{cuda.major}-{cuda.minor}"
        repository = "wsl-ubuntu repository" if host.wsl else "repository for this distribution"
        steps = (
            Manual(f"Add NVIDIA's {repository}", text=f"# {_ARCHIVE}"),
            *distribution.install(host, package, dict.fromkeys(("apt", "dnf", "zypper"), package)),
            Manual("Build with it", text=use),
        )
    in_image = f"In a Dockerfile, start from an nvidia/cuda {cuda} devel image instead."
    return advice(
        "install-system-toolkit",
        f"Install the whole CUDA {cuda} toolkit yourself",
        *steps,
        cautions=[
            in_image if known(host.container) else "",
            "Do not install the package `cuda`: it replaces the driver too." * (len(steps) > 1),
        ],
    )


def _any_toolkit(situation: Situation) -> Plan:
    """Where too little is known to name a version, or none fits both torch and the build."""
    use = Manual(
        "Build with it, or with one that `ls -d /usr/local/cuda*` shows to be there already",
        text='export CUDA_HOME=/usr/local/cuda\nexport PATH="$CUDA_HOME/bin:$PATH"',
    )
    if framework_at_fault(situation) != "torch":
        return advice(
            "install-system-toolkit",
            "Install a whole CUDA toolkit yourself",
            Manual("See the highest CUDA that the driver runs", ("nvidia-smi",)),
            Manual("Install a toolkit of your packages' CUDA major version", text=f"# {_ARCHIVE}"),
            use,
        )
    ask_torch = (python_of(situation.snapshot), "-c", "import torch; print(torch.version.cuda)")
    return advice(
        "install-system-toolkit",
        "Install a whole toolkit of torch's CUDA major version yourself",
        Manual("See which CUDA torch was built with", ask_torch),
        Manual("Install a toolkit of that major that the error allows for", text=f"# {_ARCHIVE}"),
        use,
        Manual("If no such toolkit exists, first move to a torch built for another CUDA"),
    )


def _wanted_toolkit(situation: Situation) -> Version | None:
    """One that fits, and that lies on the right side of the one that failed."""
    snapshot, finding = situation.snapshot, situation.finding
    toolkit = known(snapshot.build_toolkit)
    present = known(toolkit.version) if toolkit else None
    releases = [release.version for release in data.cuda_releases()]
    minimum = next((each for each in releases if str(each) == finding.details.get("needed")), None)
    if not snapshot.probed and snapshot.torch_cuda is None:
        return minimum
    if finding.cause in ("toolkit-too-old", "system-headers-incompatible") and present:
        minimum = max(minimum or present, Version(f"{present.major}.{present.minor + 1}"))
    chosen = choose_toolkit(snapshot, minimum)
    if chosen and finding.cause == "toolkit-too-new":
        return chosen.version if present and chosen.version < present else None
    return chosen.version if chosen else None


def _component(snapshot: Snapshot, component: data.Component) -> Plan:
    cuda = snapshot.torch_cuda or data.cuda_releases()[-1].version
    package = component.apt.format(major=cuda.major, minor=cuda.minor)
    names = {"apt": package, "dnf": package.replace("-dev", "-devel")}
    return advice(
        "install-system-toolkit",
        f"Install {component.name}'s development files yourself",
        *distribution.install(snapshot.host, f"{component.name} from NVIDIA's repository", names),
        distribution.conda_install(snapshot, "Or take it from conda-forge", component.conda),
        why="It is no part of the CUDA toolkit.",
        cautions=[distribution.where_it_must_be_done(snapshot.host)],
    )


def _link_to_stub(situation: Situation) -> Plan:
    host, toolkit = situation.snapshot.host, known(situation.snapshot.build_toolkit)
    root = toolkit.wraps or toolkit.root if toolkit else "/usr/local/cuda"
    folder = "/usr/lib/wsl/lib" if host.wsl else f"{root}/lib64/stubs"
    return advice(
        "link-libcuda-by-hand",
        "Show the linker a libcuda.so yourself",
        run_again(situation, "Build with its folder on LIBRARY_PATH", LIBRARY_PATH=folder),
        why="libcuda belongs to the driver. The toolkit has a stub of it to link against.",
        cautions=["Never put a stubs folder on LD_LIBRARY_PATH: it hides the real driver."],
    )


def _compiler(situation: Situation) -> Plan:
    snapshot, cause = situation.snapshot, situation.finding.cause
    host, toolkit = snapshot.host, known(snapshot.build_toolkit)
    if host.system == "Windows":
        return advice(
            "install-system-compiler",
            "Install a Visual Studio that this toolkit accepts",
            Manual("In its installer, add `Desktop development with C++`"),
            Manual("Build from its `x64 Native Tools Command Prompt`"),
            why="The toolkit's include/crt/host_config.h names the versions that it accepts.",
        )
    cuda = (known(toolkit.version) if toolkit else None) or snapshot.torch_cuda
    stated = number(situation, "needed") if cause == "host-compiler-too-new" else None
    is_plausible = stated and 4 < stated <= data.cuda_releases()[-1].gcc_max
    major = choose_gcc(snapshot, cuda) if cuda else stated if is_plausible else None
    if cause == "host-compiler-missing":
        steps = distribution.install(
            host, "gcc and g++", distribution.packages_holding("g++") or {}
        )
        title = "Install gcc and g++ yourself"
    else:
        steps, title = (
            _versioned_gcc(host, str(major or "N")),
            f"Install gcc {major or 'of another version'} yourself",
        )
    from_conda = f"gxx={major}" if major else "gxx"
    release = data.cuda_release(cuda) if cuda else None
    return advice(
        "install-system-compiler",
        title,
        *steps,
        distribution.conda_install(snapshot, "Or take it from conda-forge", from_conda),
        why=f"CUDA {release.version} accepts gcc up to {release.gcc_max}."
        if release
        else "The error names the versions that would do." * (cause != "host-compiler-missing"),
        cautions=[distribution.where_it_must_be_done(host)],
    )


def _versioned_gcc(host: Host, major: str) -> tuple[Manual, ...]:
    is_fedora = host.distribution == "fedora"
    packages = {
        "apt": f"gcc-{major} g++-{major}",
        "dnf": f"gcc{major}-c++" if is_fedora else f"gcc-toolset-{major}",
        "zypper": f"gcc{major}-c++",
        "pacman": f"gcc{major}",
    }
    use = f"export CC=gcc-{major} CXX=g++-{major} CUDAHOSTCXX=g++-{major}"
    if distribution.package_manager(host) == "dnf" and not is_fedora:
        use = f"source /opt/rh/gcc-toolset-{major}/enable\nexport CC=gcc CXX=g++"
    return (
        *distribution.install(host, f"gcc {major}", packages),
        Manual("Use it, also as nvcc's own compiler", text=use),
    )


PLANNER = Planner(_TOOLKIT_CAUSES | _COMPILER_CAUSES, plan)
