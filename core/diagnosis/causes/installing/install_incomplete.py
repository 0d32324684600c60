"""A package that imports as an empty folder."""

from cudafix.core.data.distributions import distribution_of
from cudafix.core.diagnosis.reading import Reading, Setting


def emptied_package(reading: Reading, setting: Setting) -> Reading:
    """Only a well-known package is sure to have had the name: the user's own may never have."""
    package = distribution_of(reading.fields["module"])
    return reading.with_fields(package=package) if package else reading.instead("unrecognized")
