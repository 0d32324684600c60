"""A CUDA library that is not found: is it missing, or is its user the wrong build?"""

from cudafix.core import data
from cudafix.core.diagnosis import subject
from cudafix.core.diagnosis.causes.importing.extension_abi_mismatch import (
    COMPANIONS,
    blame_companion,
)
from cudafix.core.diagnosis.reading import Reading, Setting
from cudafix.core.model.fact import known

_OVERRIDE = "BNB_CUDA_VERSION"


def missing_cuda_library(reading: Reading, setting: Setting) -> Reading:
    """An extension that wants another CUDA major than torch's needs a rebuild, not that library."""
    context = setting.match.before()
    if "bitsandbytes" in context[-1500:]:
        variable = _OVERRIDE if _OVERRIDE in setting.match.before(8000) else ""
        return reading.with_fields(package="bitsandbytes", variable=variable)
    majors = data.cuda_majors_of_soname(reading.fields.get("library", ""))
    torch_major = setting.stack.torch_cuda.partition(".")[0]
    if not majors or not torch_major or int(torch_major) in majors:
        return reading
    module, package = _torch_extension_wanting(majors, setting)
    if not package:
        return reading
    mismatch = reading.instead(
        "extension-abi-mismatch",
        "{package} was built for CUDA {found}, but torch is built for CUDA {torch_cuda}",
        explanation="Supplying the older library would only uncover an undefined symbol.",
    ).with_fields(module=module, package=package, found=str(majors[0]))
    return blame_companion(mismatch) if package in COMPANIONS else mismatch


def _torch_extension_wanting(majors: tuple[int, ...], setting: Setting) -> tuple[str, str]:
    """Its module and package. A traceback that names another importer rules an extension out."""
    match = setting.match
    named = {subject.imported_module(match).partition(".")[0], subject.importing_module(match)} - {
        ""
    }
    for extension in setting.machine.extensions if setting.machine else ():
        is_named = extension.module.partition(".")[0] in named or not named and match.raised
        if extension.links_torch and known(extension.cuda_major) in majors and is_named:
            return extension.module, extension.package
    for module in sorted(named):
        package = module if module in COMPANIONS else subject.package_of_module(module, None)
        if package and package != "llama-cpp-python":
            return module, package
    return "", ""
