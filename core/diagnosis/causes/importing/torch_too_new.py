"""A name that torch lacks is a newer one, unless it was removed or there is no newer torch."""

from packaging.version import InvalidVersion, Version

from cudafix.core import data
from cudafix.core.data.removals import removed_in
from cudafix.core.diagnosis.causes.importing.package_skew import missing_name
from cudafix.core.diagnosis.reading import Reading, Setting


def unless_removed(reading: Reading, setting: Setting) -> Reading:
    module, symbol = reading.fields.get("module", ""), reading.fields.get("symbol", "")
    if removed_in("torch", module, symbol) or (module and _is_newest(setting.stack.torch)):
        return missing_name(reading, setting)
    # The compiler's private names come and go with every release, so either side may be old.
    is_private = module.startswith("torch._inductor")
    return missing_name(reading, setting) if is_private else reading


def _is_newest(torch: str) -> bool:
    try:
        return Version(torch).release[:2] >= data.torch_releases()[-1].version.release[:2]
    except InvalidVersion:
        return False
