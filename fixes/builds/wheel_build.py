"""The steps from a fetched source to an installed wheel, with pip or with uv."""

from collections.abc import Iterator, Mapping

from cudafix.core.model.fact import known
from cudafix.core.model.plan import ClearCache, Install, PackageChange, Prepare, Step
from cudafix.core.session.situation import Situation
from cudafix.fixes.builds.environment import BuildEnvironment
from cudafix.fixes.builds.origins import Origin
from cudafix.fixes.install_tool import own_folder, python_of, tool_for
from cudafix.fixes.installer import wheel_steps


def preparation(environment: BuildEnvironment, origin: Origin) -> tuple[Step, ...]:
    """The source first, as it is the likeliest to be out of reach; unless it takes git to fetch."""
    if origin.programs - environment.job.snapshot.tools.keys():
        return (*environment.steps, *origin.steps)
    return (*origin.steps, *environment.steps)


def build_and_install(
    situation: Situation,
    name: str,
    origin: Origin,
    variables: Mapping[str, str],
    *,
    isolated: bool = False,
    index_options: tuple[str, ...] = (),
) -> tuple[Step, ...]:
    """Dependencies are never looked at, so no build can replace torch."""
    tool, folder = tool_for(situation), own_folder(situation, "wheels", name)
    options = (*(() if isolated else ("--no-build-isolation",)), *index_options)
    from_source = (f"--no-binary={name}",) if origin.from_index else ()
    arguments = ("--no-deps", *options, *from_source, origin.argument)
    title = f"Build {name} for this torch and GPU"
    if not tool.is_uv:
        argv = tool.command(
            "wheel", "--verbose", "--no-cache-dir", "--wheel-dir", folder, *arguments
        )
    elif origin.from_index or "://" in origin.argument:
        # uv builds a download only to install it. The second install finds it in the cache.
        build = tool.command("install", "--verbose", "--target", folder, *arguments)
        install = tool.command("install", "--reinstall", *arguments)
        return (
            Prepare(title, build, folder, variables, fresh=True),
            Install(
                f"Install {name}", install, (_change(situation, name, origin),), None, variables
            ),
        )
    else:
        output = ("--wheel", "--out-dir", str(folder))
        argv = (tool.program[0], "build", *tool.target_options, *options, *output, origin.argument)
    build_step = Prepare(title, argv, folder, variables, fresh=True)
    return (*tool.setup, build_step, *wheel_steps(situation, name, folder))


def clear_cached_wheels(situation: Situation, name: str) -> Iterator[Step]:
    """Caches know nothing of torch, and hand the old build to the next reinstall."""
    snapshot, target = situation.snapshot, known(situation.snapshot.target)
    if target is None or target.has_pip:
        argv = (python_of(snapshot), "-m", "pip", "cache", "remove", name.replace("-", "_"))
        yield ClearCache(f"Remove {name} from pip's cache", argv=argv)
    package, uv = snapshot.packages.get(name), snapshot.tools.get("uv")
    if uv and (tool_for(situation).is_uv or (package and package.installer == "uv")):
        yield ClearCache(f"Remove {name} from uv's cache", argv=(str(uv), "cache", "clean", name))


def _change(situation: Situation, name: str, origin: Origin) -> PackageChange:
    package = situation.snapshot.packages.get(name)
    before = str(package.version) if package else ""
    return PackageChange(name, before, str(origin.version or before))
