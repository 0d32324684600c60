"""Rules for libraries and compiled modules that do not load."""

import re
from dataclasses import replace

from packaging.utils import canonicalize_name

from cudafix.core import data
from cudafix.core.diagnosis import subject
from cudafix.core.diagnosis.reading import Reading, Setting
from cudafix.core.diagnosis.stack import dotted_cuda
from cudafix.core.model.fact import known

_COMPANIONS = ("torchvision", "torchaudio", "torchtext")
_OVERRIDE = "BNB_CUDA_VERSION"
_REINSTALL_TORCH = "Reinstall torch with --force-reinstall --no-deps."
_BINARY_CUDA = re.compile(r"_cuda(\d{2,3})")
_LIBRARY_OF_SYMBOL = re.compile(
    r"nvJitLink|cublasLt|cublas|cudnn|cufft|curand|cusolver|cusparse|cupti|nvrtc|nccl|cuda"
)


def foreign_extension(reading: Reading, setting: Setting) -> Reading:
    """Names the module at fault and its package. torch's companions have a cause of their own."""
    fields, clue = reading.fields, setting.clue
    module = (
        fields.get("module")
        or subject.module_of_binary(fields.get("binary", ""))
        or subject.imported_module(clue)
    )
    importer = subject.importing_module(clue)
    if "library" in fields and (importer, module) == ("torch", "torch._C"):
        damaged = reading.instead("cuda-library-missing", "torch cannot load its own {library}")
        return replace(damaged, action=_REINSTALL_TORCH).with_fields(package="torch")
    is_inside_package = f"{module}/" in fields.get("binary", "") or "." in module
    package = (
        fields.get("package")
        or subject.package_of_module(module, setting.machine)
        or (module.partition(".")[0] if is_inside_package else "")
        or subject.package_of_module(importer, setting.machine)
        or (importer if importer != "torch" else "")
    )
    if not package and "torchaudio" in clue.before():
        package = "torchaudio"
    reading = reading.with_fields(module=module, package=canonicalize_name(package))
    return _blame_companion(reading) if package in _COMPANIONS else reading


def missing_cuda_library(reading: Reading, setting: Setting) -> Reading:
    """An extension that wants another CUDA major than torch's needs a rebuild, not that library."""
    context = setting.clue.before()
    if "bitsandbytes" in context[-1500:]:
        variable = _OVERRIDE if _OVERRIDE in setting.clue.before(8000) else ""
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
    return _blame_companion(mismatch) if package in _COMPANIONS else mismatch


def shadowed_library(reading: Reading, setting: Setting) -> Reading:
    """The loader names the victim. The library at fault is the one that should have the symbol."""
    fields = reading.fields
    owner = _LIBRARY_OF_SYMBOL.search(fields.get("symbol", ""))
    library = fields.get("library", "")
    if not library and owner:
        library = _soname("libcudart" if owner[0] == "cuda" else f"lib{owner[0]}", setting)
    versions = {key: fields[key].replace(", ", ".") for key in ("needed", "found") if key in fields}
    if versions:
        library = "libcudnn.so." + versions.get("needed", "").partition(".")[0]
    victim = fields.get("binary", "").rpartition("/")[2]
    return reading.with_fields(library=library, victim=victim, **versions)


def bitsandbytes_binary(reading: Reading, setting: Setting) -> Reading:
    wanted = _BINARY_CUDA.search(reading.fields.get("library", ""))
    overridden = f"{_OVERRIDE}=" in setting.clue.before(8000)
    return reading.with_fields(
        needed=dotted_cuda(wanted[1]) if wanted else "", variable=_OVERRIDE if overridden else ""
    )


def _blame_companion(reading: Reading) -> Reading:
    return reading.instead(
        "companion-mismatch",
        "{package} does not match torch {torch}",
        "{package} was built for another torch than the installed one",
    )


def _torch_extension_wanting(majors: tuple[int, ...], setting: Setting) -> tuple[str, str]:
    """Its module and package. A traceback that names another importer rules an extension out."""
    clue = setting.clue
    named = {subject.imported_module(clue).partition(".")[0], subject.importing_module(clue)} - {""}
    for extension in setting.machine.extensions if setting.machine else ():
        is_named = extension.module.partition(".")[0] in named or not named and clue.raised
        if extension.links_torch and known(extension.cuda_major) in majors and is_named:
            return extension.module, extension.package
    for module in sorted(named):
        package = module if module in _COMPANIONS else subject.package_of_module(module, None)
        if package and package != "llama-cpp-python":
            return module, package
    return "", ""


def _soname(library: str, setting: Setting) -> str:
    major = setting.stack.torch_cuda.partition(".")[0]
    return (data.soname(library, int(major)) if major else None) or library
