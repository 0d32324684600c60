"""JAX: jaxlib and the CUDA plugin are separate distributions, and must be of one release."""

import re
from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from cudafix.core.frameworks.framework import Framework, for_cuda, for_device
from cudafix.core.frameworks.solution import Violation
from cudafix.core.model.snapshot import FrameworkBuild, Package, Snapshot
from cudafix.core.packages.requirements import admits, requirement_on

_PLUGIN = re.compile(r"jax-cuda(\d+)-(?:plugin|pjrt)")
_OTHER_DEVICE = re.compile(r"jax-(rocm|metal)|lib(tpu)")


def plugins(snapshot: Snapshot) -> list[Package]:
    return [package for name, package in snapshot.packages.items() if _PLUGIN.fullmatch(name)]


def jaxlib_wanted(snapshot: Snapshot) -> SpecifierSet:
    """Older releases state it only in an extra, and refuse a newer jaxlib all the same."""
    jax = snapshot.packages["jax"]
    return requirement_on(snapshot, jax, "jaxlib") or SpecifierSet(f"<={jax.version.public}")


def _refine(build: FrameworkBuild, snapshot: Snapshot) -> FrameworkBuild:
    if build.device:
        return build
    jaxlib = snapshot.packages.get("jaxlib")
    # Before the plugins, CUDA came in a jaxlib such as 0.4.23+cuda12.cudnn89.
    names = [each.name for each in plugins(snapshot)] + [str(jaxlib.version) if jaxlib else ""]
    if stated := re.search(r"cuda(1\d)", " ".join(names)):
        return for_cuda(build, int(stated[1]))
    if other := next(filter(None, map(_OTHER_DEVICE.match, snapshot.packages)), None):
        return for_device(build, other[1] or other[2])
    from_pypi = jaxlib and jaxlib.installer != "conda" and not jaxlib.version.is_devrelease
    return for_device(build, "cpu") if from_pypi and snapshot.probed else build


def _out_of_step(snapshot: Snapshot) -> Iterator[Violation]:
    jax, jaxlib = snapshot.packages["jax"], snapshot.packages.get("jaxlib")
    if jaxlib is None or jax.version.is_devrelease or jaxlib.version.is_devrelease:
        return
    if not admits(wanted := jaxlib_wanted(snapshot), jaxlib.version):
        title = f"jax {jax.version} needs jaxlib{wanted}, but jaxlib is {jaxlib.version}"
        yield Violation("package-skew", title, "jax", {"package": "jax"})
    for plugin in plugins(snapshot):
        if plugin.version.release[:3] != jaxlib.version.release[:3]:
            title = f"{plugin.name} is {plugin.version}, but jaxlib is {jaxlib.version}"
            yield Violation("package-skew", title, "jax", {"package": "jax"})


FRAMEWORK = Framework("jax", _refine, _out_of_step)
