"""Whether the module that lacks a name is the user's own file."""

import re
import sys

from cudafix.core.data.distributions import distribution_of
from cudafix.core.diagnosis.reading import Reading, Setting

_INSTALLED = re.compile(r"-packages|[/\\]lib[/\\]+(?:python|\w+\.py)", re.IGNORECASE)


def own_file(reading: Reading, setting: Setting) -> Reading:
    module = reading.fields["module"]
    frame = re.search(rf'File "((?:[^"]*[/\\])?{module}\.py)"', setting.match.before())
    path = reading.fields.get("path") or (frame[1] if frame else "")
    hides_one = distribution_of(module) or module in sys.stdlib_module_names
    if not path or _INSTALLED.search(path) or not hides_one:
        return reading.instead("unrecognized")
    return reading.with_fields(path=path)
