"""Which two packages do not fit, and which releases of the provider would."""

from packaging.utils import canonicalize_name

from cudafix.core.data.distributions import distribution_of, is_well_known
from cudafix.core.data.removals import breaking_change, removed_in
from cudafix.core.diagnosis import subject
from cudafix.core.diagnosis.reading import Reading, Setting
from cudafix.core.diagnosis.signatures import Kind

_TORCH_FAMILY = ("torch", "torchvision", "torchaudio", "torchtext")
_REMOVED = (
    "{importer} uses {name}, which {package} {release} removed",
    "The code uses {name}, which {package} {release} removed",
)
_LACKING = (
    "{importer} uses {name}, which the installed {provider} does not have",
    "The code uses {name}, which the installed {provider} does not have",
)


def with_importer(reading: Reading, setting: Setting) -> Reading:
    package = reading.fields.get("package", "")
    return reading.with_fields(importer=subject.calling_module(setting.match, besides=package))


def known_change(reading: Reading, setting: Setting) -> Reading:
    match = setting.match
    known = breaking_change(match.line + match.after(300), match.context)
    if known is None:
        return reading.instead("unrecognized")
    is_older = known.fits.startswith("<")
    titles = (
        (
            "{importer} was written for {package}{needed}",
            "The code was written for {package}{needed}",
        )
        if is_older
        else ("This needs {package}{needed}", "This needs a newer {package}")
    )
    changed = reading.instead(_cause(known.package, is_older), *titles).with_fields(
        package=known.package,
        needed=known.fits,
        change=known.change,
        reason="removed" if is_older else "added",
    )
    return with_importer(changed, setting)


def missing_name(reading: Reading, setting: Setting) -> Reading:
    """A name that the user's own module lacks, or that no release ever had, is an ordinary bug."""
    module, symbol = reading.fields["module"], reading.fields.get("symbol", "")
    top = module.partition(".")[0]
    package = _distribution(top, setting)
    importer = subject.calling_module(setting.match, besides=package or top)
    release = removed_in(package, module, symbol)
    is_installed = f"-packages/{top}/" in setting.match.after(300).replace("\\", "/")
    is_import = "has no attribute" not in setting.match.message
    if not release and not ((package or is_installed) and (importer or is_import)):
        return reading.instead("unrecognized")
    skew = reading.instead(_cause(package, bool(release)), *(_REMOVED if release else _LACKING))
    return skew.with_fields(
        package=package,
        provider=package or top,
        importer=importer,
        name=".".join(filter(None, (module, symbol))),
        release=release,
        needed=release and f"<{release}",
        reason=release and "removed",
    )


def stated_range(reading: Reading, setting: Setting) -> Reading:
    package = canonicalize_name(reading.fields["package"])
    least = reading.fields.get("least")
    needed = f">={least}" if least else reading.fields["needed"].replace(" ", "")
    is_exact = setting.match.signature.kind is Kind.ERROR
    if not (is_exact or is_well_known(package) or _distribution(package, setting)):
        return reading.instead("unrecognized")
    return with_importer(
        reading.with_fields(package=package, needed=needed, reason="stated"), setting
    )


def unknown_keyword(reading: Reading, setting: Setting) -> Reading:
    """In the user's own call, it is as likely a slip of the pen."""
    importer = subject.calling_module(setting.match)
    if not importer:
        return reading.instead("unrecognized")
    title = "{importer} passes {symbol} to {callee}, whose installed release does not take it"
    return reading.instead(reading.cause, title).with_fields(importer=importer, reason="keyword")


def _distribution(module: str, setting: Setting) -> str:
    name = canonicalize_name(module)
    is_installed = setting.machine is not None and name in setting.machine.packages
    return distribution_of(module) or (name if is_installed else "")


def _cause(package: str, is_removal: bool) -> str:
    return "torch-too-new" if is_removal and package in _TORCH_FAMILY else "package-skew"
