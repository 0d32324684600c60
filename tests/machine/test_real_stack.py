"""The probe against what real torch says of itself."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from lab import environments
from machine.staging import script, toolkit

from cudafix.core.machine.probe import probe
from cudafix.core.machine.target import find_target
from cudafix.core.machine.toolkits import guess_cuda_home

pytestmark = pytest.mark.real

ASK_TORCH = """
import importlib.metadata, json, os, sys
packages = len(list(importlib.metadata.distributions()))  # before setuptools adds its vendored ones
import torch
from torch.utils.cpp_extension import _find_cuda_home
homes = []
for variables in json.loads(sys.argv[1]):
    os.environ.clear()
    os.environ.update(variables)
    homes.append(_find_cuda_home() or None)
print(json.dumps({
    "version": torch.__version__,
    "archs": torch._C._cuda_getArchFlags(),
    "abi": torch._C._GLIBCXX_USE_CXX11_ABI,
    "packages": packages,
    "homes": homes,
}))
"""


@pytest.mark.parametrize("name", ["cuda13", "cuda12"])
def test_the_probe_agrees_with_torch(name, tmp_path):
    python = environments.base(name).python
    real = toolkit(tmp_path / "real")
    wrapper = script(tmp_path / "bin/nvcc", f"exec {real}/bin/nvcc")
    shells = [
        {"PATH": str(folder), **variables}
        for folder in (wrapper.parent, real / "bin", tmp_path)
        for variables in (
            {},
            {"CUDA_HOME": "/wrong", "CUDA_PATH": str(real)},
            {"CUDA_HOME": "", "CUDA_PATH": str(real)},
            {"CUDA_HOME": ""},
            {"CUDA_PATH": ""},
        )
    ]
    said = json.loads(subprocess.check_output([python, "-IBc", ASK_TORCH, json.dumps(shells)]))
    environ = {"PATH": os.defpath}
    snapshot = probe(find_target([], python, environ, Path("/")), environ)
    torch = snapshot.torch
    guesses = map(guess_cuda_home, shells)
    assert said.pop("homes") == [str(guess[0]) if guess else None for guess in guesses]
    assert said == {
        "version": f"{torch.version}+{torch.variant}",
        "archs": " ".join(f"sm_{arch}" for arch in torch.archs),
        "abi": torch.cxx11_abi,
        "packages": len(snapshot.packages),
    }
