"""What a program demands that has torch compile an extension while it runs."""

import re

from cudafix.core.model.demands import Demands

_LOADS = re.compile(r"\bload(_inline)?\(")
_HAS_KERNELS = re.compile(r"""\.cu\\?["']|cuda_sources\s*=|with_cuda\s*=\s*True""")


def first_use_demands(program: str) -> Demands:
    """From the text of the program itself: what it imports is not followed."""
    if "cpp_extension" not in program or not _LOADS.search(program):
        return Demands()
    cuda = bool(_HAS_KERNELS.search(program)) and "cuda.is_available(" not in program
    return Demands(torch=True, cuda=cuda, programs=frozenset({"ninja"}))
