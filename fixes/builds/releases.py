"""Which release of a well-known package to take, and whether it has a wheel for this stack."""

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from cudafix.core import data
from cudafix.core.data.recipes import Recipe
from cudafix.core.model.command import Wanted
from cudafix.core.model.fact import known
from cudafix.core.model.request import Sources
from cudafix.core.model.snapshot import Snapshot

_NEWEST_BEFORE_BLACKWELL = 90
_TORCHES_ADDED_LATER = 2
# Older releases name the CUDA minor that they were built with.
_OLDER_CUDA_TAGS = {11: ("118",), 12: ("123", "122")}


def pinned_release(specifier: SpecifierSet) -> Version | None:
    for each in specifier:
        try:
            if each.operator in ("==", "==="):
                return Version(each.version)
        except InvalidVersion:  # a wildcard
            continue
    return None


def expected_release(snapshot: Snapshot, recipe: Recipe, wanted: Wanted) -> Version | None:
    """The one that the installer would take, as far as the table knows."""
    listed = [recipe.newest, recipe.whole_choice, *(page.version for page in recipe.prebuilt)]
    allowed = [
        v for v in listed if v and v in wanted.specifier and _keeps_torch(snapshot, recipe, v)
    ]
    return pinned_release(wanted.specifier) or max(allowed, default=None)


def releases_with_wheel(snapshot: Snapshot, recipe: Recipe) -> list[Version]:
    """Newest first: those whose release page is known to hold a wheel for this stack."""
    torch, cuda, target = known(snapshot.torch), snapshot.torch_cuda, known(snapshot.target)
    python = known(target.version) if target else None
    fitting = {
        page.version
        for page in recipe.prebuilt
        if torch and torch.version in page.torch and cuda and cuda.major in page.cuda
        if snapshot.host.machine in page.machines
        if not page.python or (python and python in page.python)
        if _suits_machine(snapshot, recipe, page.version)
    }
    return sorted(fitting, reverse=True)


def may_have_wheel(snapshot: Snapshot, recipe: Recipe, release: Version) -> bool:
    """Wheels are added to a page after its release, and asking for one costs a request."""
    return is_in_reach(snapshot, recipe, release) and _suits_machine(snapshot, recipe, release)


def is_in_reach(snapshot: Snapshot, recipe: Recipe, release: Version) -> bool:
    """Whether its makers could have built it for this torch."""
    torch = known(snapshot.torch)
    described = torch and data.torch_release(torch.version)
    if not (torch and described and known(torch.cuda) and recipe.prebuilt):
        return False
    if recipe.newest and release <= recipe.newest and 0 < recipe.standard < described.cxx_min:
        return False
    pages = [page for page in recipe.prebuilt if page.version >= release]
    minors = range(torch.version.minor - _TORCHES_ADDED_LATER, torch.version.minor + 20)
    tried = (Version(f"{torch.version.major}.{max(minor, 0)}") for minor in minors)
    return not pages or any(version in pages[0].torch for version in tried)


def wheel_flaw(snapshot: Snapshot, recipe: Recipe, release: Version) -> str:
    """Why the wheel with the right name would not load. Empty where nothing is known against it."""
    limits, glibc = recipe.wheel_limits, known(snapshot.host.glibc)
    if not limits or release not in limits.releases:
        return ""
    if glibc and glibc < limits.glibc:
        return f"needs glibc {limits.glibc}, and this system has {glibc}"
    if any(limits.mislabelled in name for name in wheel_names(snapshot, recipe, release)):
        return "was built for another C++ ABI than this torch's"
    return ""


def wheel_names(snapshot: Snapshot, recipe: Recipe, release: Version) -> list[str]:
    """As the release page may spell it, the likeliest first. Empty where a fact is unknown."""
    torch, tags = known(snapshot.torch), wheel_tags(snapshot)
    cuda = torch and known(torch.cuda)
    if not (torch and cuda and tags):
        return []
    build = data.torch_build(torch.version, torch.variant)
    abi = known(torch.cxx11_abi)
    if abi is None:
        abi = build is None or build.cxx11_abi
    stack = f"torch{torch.version.major}.{torch.version.minor}cxx11abi{str(abi).upper()}"
    return [
        f"{recipe.import_name}-{release}+cu{digits}{stack}-{tags}.whl"
        for digits in (str(cuda.major), *_OLDER_CUDA_TAGS.get(cuda.major, ()))
    ]


def wheel_urls(snapshot: Snapshot, recipe: Recipe, release: Version, sources: Sources) -> list[str]:
    page = f"{sources.code_host.rstrip('/')}/{recipe.repository}/releases/download/v{release}"
    return [f"{page}/{name}" for name in wheel_names(snapshot, recipe, release)]


def wheel_tags(snapshot: Snapshot) -> str:
    target = known(snapshot.target)
    python = target and known(target.version)
    if not python or (target and target.free_threaded):
        return ""
    tag = f"cp{python.major}{python.minor}"
    return f"{tag}-{tag}-linux_{snapshot.host.machine}"


def _keeps_torch(snapshot: Snapshot, recipe: Recipe, release: Version) -> bool:
    torch = known(snapshot.torch)
    return torch is None or recipe.accepts_torch(release, torch.version)


def _suits_machine(snapshot: Snapshot, recipe: Recipe, release: Version) -> bool:
    gpus = snapshot.hardware.capabilities
    if gpus and max(gpus) < recipe.capability_min:
        return False
    too_early = recipe.blackwell_from is not None and release < recipe.blackwell_from
    if too_early and any(gpu > _NEWEST_BEFORE_BLACKWELL for gpu in gpus):
        return False
    return _keeps_torch(snapshot, recipe, release) and not wheel_flaw(snapshot, recipe, release)
