"""Shell scripts that stand before a compiler and overrule flags hard-coded in a setup.py."""

import shlex
from pathlib import Path

# Architectures with a letter (90a) carry instructions that the plain one lacks, so they are kept.
_NVCC = """\
#!/bin/sh
# Written by cudafix: compiles for TORCH_CUDA_ARCH_LIST alone, whatever the package asks for.
wanted=$(printf %s "${{TORCH_CUDA_ARCH_LIST-}}" | tr ';' ' ' | tr -d .)
case $wanted in *[!0-9af+PTX\\ ]*) wanted= ;; esac
option= kept=
for argument do
  shift
  argument=$option$argument option=
  case $wanted:$argument in
    {older}) argument=-std=c++{standard} ;;
    :*) ;;
    *:-gencode | *:--generate-code | *:-arch | *:--gpu-architecture | *:-code | *:--gpu-code)
      option=$argument=
      continue ;;
    *:-gencode=* | *:--generate-code=* | *:-arch=* | *:--gpu-architecture=*)
      for arch in $wanted; do
        case $argument in *_"${{arch%%[!0-9]*}}"[af]*) kept="$kept $arch " && break ;; esac
        arch=
      done
      [ -n "$arch" ] || continue ;;
    *:-code=* | *:--gpu-code=*) continue ;;
  esac
  set -- "$@" "$argument"
done
for arch in $wanted; do
  case $kept in *" $arch "*) continue ;; esac
  number=${{arch%+PTX}}
  set -- "$@" "-gencode=arch=compute_$number,code=sm_$number"
  [ "$number" = "$arch" ] || set -- "$@" "-gencode=arch=compute_$number,code=compute_$number"
done
home={home}
exec "${{CUDA_HOME:-$home}}/bin/nvcc" "$@"
"""

_CXX = """\
#!/bin/sh
# Written by cudafix: compiles torch extensions as C++{standard}, and all else unchanged.
case $* in *-DTORCH_EXTENSION_NAME=*) ;; *) exec {compiler} "$@" ;; esac
for argument do
  shift
  case :$argument in {older}) argument=-std=c++{standard} ;; esac
  set -- "$@" "$argument"
done
exec {compiler} "$@"
"""


def nvcc_wrapper(home: Path, standard: int) -> str:
    """For PYTORCH_NVCC. `standard` is the oldest C++ that torch's headers accept."""
    return _NVCC.format(home=shlex.quote(str(home)), standard=standard, older=_older(standard))


def cxx_wrapper(compiler: Path, standard: int) -> str:
    quoted = shlex.quote(str(compiler))
    return _CXX.format(compiler=quoted, standard=standard, older=_older(standard))


def _older(standard: int) -> str:
    return " | ".join(f"*:-*std=*++{year}" for year in range(11, standard, 3))
