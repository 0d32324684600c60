"""A name that torch lacks is a newer one, unless a release is known to have removed it."""

from cudafix.core.data.removals import removed_in
from cudafix.core.diagnosis.causes.importing.package_skew import missing_name
from cudafix.core.diagnosis.reading import Reading, Setting


def unless_removed(reading: Reading, setting: Setting) -> Reading:
    module, symbol = reading.fields.get("module", ""), reading.fields.get("symbol", "")
    return missing_name(reading, setting) if removed_in("torch", module, symbol) else reading
