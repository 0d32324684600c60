"""Build an extension by hand: the last option, for when cudafix cannot find or build its source."""

from cudafix.core import data
from cudafix.core.data.recipes import recipe_named
from cudafix.core.model.plan import Manual, Plan
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.manual.advice import advice, package_at_fault, pip, run_again


def plan(situation: Situation) -> Planned:
    return [_BY_CAUSE[situation.finding.cause](situation)]


def _without_isolation(situation: Situation) -> Plan:
    needs = ["setuptools", "wheel", "packaging", "ninja", "psutil", "numpy"]
    needs += [] if "torch" in situation.snapshot.packages else ["torch"]
    return advice(
        "build-by-hand",
        "Build it yourself, against this environment's torch",
        pip(situation, "Install what such builds import", "install", *needs),
        pip(situation, "Build it there", "install", "--no-build-isolation", _source(situation)),
    )


def _rebuild(situation: Situation) -> Plan:
    package = package_at_fault(situation)
    recipe = recipe_named(package)
    skips = [name for name in situation.snapshot.variables if name.endswith("SKIP_CUDA_BUILD")]
    switches = "\n".join(f"export {n}={v}" for n, v in recipe.variables.items()) if recipe else ""
    options = ("--no-build-isolation", "--no-deps", "--no-cache-dir", "--force-reinstall")
    return advice(
        "build-by-hand",
        "Rebuild it yourself, against this environment's torch",
        Manual("Stop skipping the CUDA part", ("unset", *skips)) if skips else None,
        Manual("Ask for the compiled part", text=switches) if switches else None,
        pip(situation, "Build it, past the cached wheel", "install", *options, _source(situation)),
        cautions=[
            "In a source folder, delete build/ first: its old objects would be linked again."
        ],
    )


def _from_git(situation: Situation) -> Plan:
    recipe = recipe_named(package_at_fault(situation))
    url = f"{situation.sources.code_host}/{recipe.repository}" if recipe else "REPOSITORY_URL"
    return advice(
        "build-by-hand",
        "Build it yourself, from a whole checkout",
        Manual("Clone it with its submodules", ("git", "clone", "--recursive", url, "source")),
        Manual("Or complete a clone", ("git", "submodule", "update", "--init", "--recursive")),
        pip(situation, "Build it", "install", "--no-build-isolation", "./source"),
    )


def _name_architecture(situation: Situation) -> Plan:
    capabilities = situation.snapshot.hardware.capabilities
    query = ("nvidia-smi", "--query-gpu=compute_cap", "--format=csv")
    return advice(
        "name-architecture-by-hand",
        "Name the GPU to build for yourself",
        None if capabilities else Manual("Ask where the code will run: 8.6 is an example", query),
        run_again(
            situation,
            "Build for it",
            TORCH_CUDA_ARCH_LIST=";".join(map(data.dotted, capabilities or (86,))),
            CUDAARCHS=";".join(map(str, capabilities or (86,))),
        ),
    )


def _clear_jit_cache(situation: Situation) -> Plan:
    folder = '"${TORCH_EXTENSIONS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/torch_extensions}"'
    return advice(
        "clear-jit-cache-by-hand",
        "Delete the half-built extension yourself",
        Manual(
            "Make sure that no build is running, here or on another node", ("pgrep", "-a", "ninja")
        ),
        Manual("List the cached builds, and delete that one's folder", text=f"ls -d {folder}/*/*"),
    )


def _source(situation: Situation) -> str:
    """Never the bare name of a package that is not the index's: there, apex is another's."""
    package = package_at_fault(situation)
    installed, recipe = situation.snapshot.packages.get(package), recipe_named(package)
    if installed and installed.source:
        return installed.source
    if recipe and recipe.newest is None:
        return f"git+{situation.sources.code_host}/{recipe.repository}"
    return "SOURCE_FOLDER" if installed and not installed.installer else package


_BY_CAUSE = {
    "build-isolation": _without_isolation,
    "build-dependency-missing": _without_isolation,
    "extension-abi-mismatch": _rebuild,
    "extension-not-built": _rebuild,
    "source-incomplete": _from_git,
    "sdist-version-mismatch": _from_git,
    "arch-list-invalid": _name_architecture,
    "jit-cache-stale": _clear_jit_cache,
}
PLANNER = Planner(frozenset(_BY_CAUSE), plan, rank=1)
