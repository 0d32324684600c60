"""False alarms are the worst thing that `check` can do, so it is tried on real sound stacks."""

import json
import os
import subprocess

import pytest
from lab.environments import UV, base, clone
from lab.nvml import gpu_variables
from repairs.harness import CUDAFIX

from cudafix.core.loader.names import is_nvidia_library
from cudafix.core.machine.libraries.survey import LibrarySurvey
from cudafix.core.machine.probe import probe
from cudafix.core.machine.target import find_target

pytestmark = pytest.mark.real

# Each ships files that cannot load here: for other CUDAs, for FFmpeg, for SoX.
EXTRAS = {
    "cuda12": ("torchaudio==2.5.1", "bitsandbytes==0.45.0", "xformers==0.0.28.post3"),
    "cuda13": ("torchaudio==2.11.0", "bitsandbytes==0.50.2", "torchcodec"),
    "cpu": (),
}


def check(environment, *options, **variables):
    done = subprocess.run(
        [CUDAFIX, "check", "--json", "--python", environment.python, *options],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    return done.returncode, json.loads(done.stdout)["findings"]


@pytest.mark.parametrize(("name", "tool"), [("cuda12", "pip"), ("cuda13", "uv"), ("cpu", "uv")])
def test_a_sound_environment_has_no_finding(tmp_path, name, tool):
    environment = clone(name, tmp_path / "venv", tool)
    if EXTRAS[name]:
        install = [UV, "pip", "install", "--no-deps", "--python", environment.python]
        subprocess.run([*install, *EXTRAS[name]], check=True)
        assert check(environment, **gpu_variables()) == (0, [])
    assert check(environment, CUDAFIX_TOOLKIT_FOLDERS="/nonexistent") == (0, [])


def test_the_deep_check_passes_a_sound_environment():
    assert check(base("cuda13"), "--deep") == (0, [])


def test_the_model_loads_the_files_that_importing_torch_loads():
    for environment in map(base, ("cuda12", "cuda13")):
        program = "import torch; print(open('/proc/self/maps').read())"
        words = subprocess.check_output([environment.python, "-Bc", program], text=True).split()
        target = find_target((), environment.python, os.environ, environment.prefix)
        model = LibrarySurvey(probe(target, os.environ)).python(with_torch=True)
        modelled = {str(each.path) for each in model.loaded if is_nvidia_library(each.path.name)}
        assert modelled == {word for word in words if is_nvidia_library(os.path.basename(word))}
