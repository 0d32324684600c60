"""A package's own variables: one skips its download of a wheel, one leaves out its CUDA part."""

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.model.request import Sources
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.fixes.builds.job import Job, Part
from cudafix.fixes.builds.releases import expected_release, is_in_reach, may_have_wheel, wheel_flaw
from cudafix.fixes.builds.remedy import NOTHING, Remedy, setting


def force_remedy(job: Job) -> Remedy:
    """Such a setup.py builds if its release page lacks a wheel, but dies if the page is away."""
    unset = sorted(name for name in job.demands.force_switches if job.variables.get(name) != "TRUE")
    failed = job.cause == "download-failed"
    if not unset or not (failed or job.own or _download_is_futile(job)):
        return NOTHING
    return Remedy(
        "build-from-source",
        "Build from source without first asking the release page for a wheel",
        (job.situation.finding,) if failed else (),
        edits=tuple(setting(name, "TRUE") for name in unset),
    )


def fetches_unfit_wheel(job: Job, part: Part) -> str:
    """Why the wheel that the package's setup.py would download does not load, if so."""
    recipe = part.recipe
    if not recipe or any(job.variables.get(n) == "TRUE" for n in part.demands.force_switches):
        return ""
    release = expected_release(job.snapshot, recipe, part.wanted)
    was_built = release and is_in_reach(job.snapshot, recipe, release)
    return wheel_flaw(job.snapshot, recipe, release) if release and was_built else ""


def _download_is_futile(job: Job) -> bool:
    """With a mirror of GitHub named, setup.py would still ask the original."""
    if job.situation.sources.code_host != Sources().code_host:
        return True
    return any(
        not may_have_wheel(job.snapshot, part.recipe, release)
        for part in job.parts
        if part.recipe and (release := expected_release(job.snapshot, part.recipe, part.wanted))
    )


def skip_remedy(job: Job) -> Remedy:
    names = sorted(name for name in job.demands.skip_switches if job.variables.get(name) == "TRUE")
    if not names:
        return NOTHING
    return Remedy(
        "build-from-source",
        "Build the CUDA part too",
        (
            make_finding(
                "extension-not-built", f"{names[0]} leaves out the package's compiled part"
            ),
        ),
        edits=tuple(VariableEdit(name, Action.UNSET) for name in names),
    )
