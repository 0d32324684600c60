"""Install a well-known extension that is missing. PyPI has no wheel of it, only its source."""

from cudafix.core.data.recipes import recipe_named, recipe_of_module
from cudafix.core.installers.arguments import parse_wanted
from cudafix.core.packages.requirements import requirements_on
from cudafix.core.session.situation import Planned, Planner, Situation
from cudafix.fixes.builds.extension_plans import (
    Subject,
    given_plans,
    prebuilt_plan,
    published_origins,
    source_plans,
)
from cudafix.fixes.builds.job import Part
from cudafix.fixes.builds.other_origin import wheel_release
from cudafix.fixes.builds.releases import expected_release
from cudafix.fixes.builds.remedy import best_of


def plan(situation: Situation) -> Planned:
    snapshot, details = situation.snapshot, situation.finding.details
    recipe = recipe_named(details.get("package", "")) or recipe_of_module(details.get("module", ""))
    if not (recipe and recipe.install_compiles and snapshot.probed and snapshot.torch_cuda):
        return ()
    if recipe.name in snapshot.packages:
        return ()
    bounds = ",".join(filter(None, map(str, requirements_on(snapshot, recipe.name).values())))
    part = Part(parse_wanted(recipe.name + bounds), recipe)
    subject = Subject(
        situation, recipe.name, expected_release(snapshot, recipe, part.wanted), recipe
    )
    wheel = wheel_release(subject.job, part)
    return best_of(
        given_plans(subject),
        list(prebuilt_plan(subject, wheel)) if wheel else (),
        source_plans(subject, list(published_origins(subject))),
    )


PLANNER = Planner(frozenset({"module-missing"}), plan)
