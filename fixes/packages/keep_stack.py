"""The same install, in a way that keeps the GPU stack."""

from collections.abc import Callable, Iterator, Mapping

from cudafix.core.diagnosis.causes import CAUSES, make_finding
from cudafix.core.frameworks.registry import framework_of, stack_names
from cudafix.core.installers.request import TORCH_FAMILY, PackageRequest, name_of
from cudafix.core.installers.steps import install_steps
from cudafix.core.installers.tool import python_of
from cudafix.core.machine.command import read_command
from cudafix.core.model.command import InstallCommand, Tool
from cudafix.core.model.experiment import Experiment, Searching, TrialEnvironment
from cudafix.core.model.finding import Finding
from cudafix.core.model.plan import Argv, ChangeCommand, Decline, Extent, Manual, Plan, Step
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.packages.requirements import newly_unmet
from cudafix.core.search.forecast import Forecast, Forecaster, Keeping
from cudafix.core.search.index import Unreachable
from cudafix.core.search.resolver import Unresolvable
from cudafix.core.search.stack_damage import CAUSE, libraries_by_owner, replaced
from cudafix.core.session.situation import Offered, Planner, Situation
from cudafix.fixes.packages.wheels import index_of

_ELSEWHERE = frozenset({"-t", "--target", "--prefix", "--root", "--dry-run", "-w", "--wheel-dir"})


def plan(situation: Situation) -> Offered:
    """For an install that has run."""
    before, cwd = _before(situation), situation.cwd
    install = read_command(situation.command, situation.snapshot.variables, cwd).build
    if not (before and install and install.tool in (Tool.PIP, Tool.UV_PIP)):
        return ()
    title = "Look for an install that keeps the stack"

    def run(trial: TrialEnvironment, tell: Callable[[Searching], None]) -> list[Plan] | Decline:
        tell(Searching(title, activity="Resolving with the earlier stack held"))
        forecaster = Forecaster(before, install, trial.environ, cwd, situation.cache, trial)
        try:
            return _plans(situation, install, forecaster, forecaster.forecast())
        except (Unreachable, Unresolvable) as error:
            return Decline(str(error))
        finally:
            tell(Searching(title, ended=True))

    return Experiment("keep-the-stack", title, run)


def _before(situation: Situation) -> Snapshot | None:
    return getattr(situation, "before", None)


def predict_install(
    situation: Situation, environ: Mapping[str, str]
) -> tuple[Finding | None, list[Plan], list[str]]:
    """For an install that has not run: the harm that it would do, ways around it, and notes."""
    snapshot, cwd = situation.snapshot, situation.cwd
    install = read_command(situation.command, environ, cwd).install
    if not (install and stack_names(snapshot)) or install.flags & _ELSEWHERE:
        return None, [], []
    if install.tool not in (Tool.PIP, Tool.UV_PIP):
        return None, [], ["What it does to the GPU stack is only predicted for pip and uv pip."]
    forecaster = Forecaster(snapshot, install, environ, cwd, situation.cache)
    try:
        forecast = forecaster.forecast()
        plans = _plans(situation, install, forecaster, forecast) if forecast.harm else []
    except (Unreachable, Unresolvable) as error:
        return None, [], [f"What it does to the GPU stack is not known. {error}"]
    notes = [f"Only a build would tell what {each} depends on." for each in forecaster.unseen]
    if not forecast.harm:
        return None, [], [*_summary(snapshot, forecast), *notes]
    title, *more = forecast.harm
    explanation = " ".join([*(f"{each}." for each in more), CAUSES[CAUSE].first_paragraph])
    return make_finding(CAUSE, title, explanation=explanation), plans, notes


def _summary(snapshot: Snapshot, forecast: Forecast) -> Iterator[str]:
    if followed := replaced(snapshot, forecast.moves):
        yield f"It would replace {', '.join(followed)}, and leave nothing behind."
    elif count := len(forecast.moves):
        yield f"It would install {count} package{'s' * (count > 1)}, and keep the GPU stack."
    yield from (f"Afterwards, {each}." for each in newly_unmet(snapshot, forecast.moves))


def _plans(
    situation: Situation, install: InstallCommand, forecaster: Forecaster, forecast: Forecast
) -> list[Plan]:
    keeping = forecaster.keeping(forecast)
    kept = [_keeping_plan(situation, install, forecast, keeping)] if keeping else []
    return [*kept, _apart(situation, install, forecaster, bool(keeping))]


def _keeping_plan(
    situation: Situation, install: InstallCommand, forecast: Forecast, keeping: Keeping
) -> Plan:
    step: Step = Manual("Add this to the install command", text=" ".join(keeping.requirements))
    if not install.in_script:
        command = _asking_for(install, keeping.requirements)
        step = ChangeCommand("Install it this way", command, situation.command_variables)
    packages = (_before(situation) or situation.snapshot).packages
    named = set(map(name_of, keeping.requirements))
    older = [
        f"It takes {name} {version}, and not {forecast.moves[name]}"
        for name, version in keeping.moves.items()
        if name in named and name not in packages and version < forecast.moves.get(name, version)
    ]
    before = _before(situation)
    restoring = tuple(_restore(situation, before, keeping)) if before else ()
    return Plan(
        "keep-the-stack",
        f"Install with {', '.join(keeping.requirements[:3])}",
        (*restoring, step),
        Extent.WHEEL if restoring else Extent.SETTING,
        "With these in the same command, the installer finds releases that fit together.",
        tuple(older[:3]),
    )


def _asking_for(install: InstallCommand, requirements: Argv) -> Argv:
    """A framework's other variant has another name: cupy-cuda13x for cupy-cuda12x."""
    stems = {_stem(name_of(each)) for each in requirements}
    dropped = {each.text for each in install.wanted if _stem(each.name) in stems}
    start = install.argv[: len(install.argv) - len(install.arguments)]
    return (*start, *(word for word in install.arguments if word not in dropped), *requirements)


def _stem(name: str) -> str:
    return name.partition("-cu")[0] if framework_of(name) else name


def _restore(situation: Situation, before: Snapshot, keeping: Keeping) -> Iterator[Step]:
    """Take out what the harmful install brought, and put back what it replaced or overwrote."""
    now = situation.snapshot.packages
    added = sorted(now.keys() - before.packages - keeping.moves.keys())
    theirs = libraries_by_owner(now[name] for name in added)
    own = libraries_by_owner(now[name] for name in now.keys() & before.packages)
    overwritten = {own[file] for file in own.keys() & theirs}
    earlier = [
        package
        for name, package in before.packages.items()
        if name not in keeping.moves
        and (name in overwritten or name not in now or now[name].version != package.version)
    ]
    pins = (f"{e.name}{'===' if e.name in TORCH_FAMILY else '=='}{e.version}" for e in earlier)
    builds = (each.version.local for each in earlier if each.name in TORCH_FAMILY)
    index = next((index_of(situation, build) for build in builds if build), "")
    label = f"{earlier[0].name} {earlier[0].version}" if earlier else ""
    label += f" and {len(earlier) - 1} more, as before" * (len(earlier) > 1)
    request = PackageRequest(tuple(pins), tuple(added), label, index, reinstall=True)
    yield from install_steps(situation, request)


def _apart(
    situation: Situation, install: InstallCommand, forecaster: Forecaster, fits: bool
) -> Plan:
    venv = f".venv-{next(iter(forecaster.named), 'new')}"
    steps = (
        Manual("Make a second environment", (python_of(situation.snapshot), "-m", "venv", venv)),
        Manual("Install there", (f"{venv}/bin/python", "-m", "pip", "install", *install.arguments)),
    )
    why = "" if fits else "No release that it allows fits this stack."
    return Plan("own-environment", "Give it an environment of its own", steps, Extent.SYSTEM, why)


PLANNER = Planner(frozenset({CAUSE}), plan)
