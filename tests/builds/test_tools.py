import os
import shutil
import subprocess

import pytest
from lab.builds import builder, plans
from lab.sources import code_host, commit, tinyext

from cudafix.core.changes.tools.main import main
from cudafix.core.machine.builds.wrappers import cxx_wrapper, nvcc_wrapper
from cudafix.core.model.request import Sources


def tool(*arguments):
    return main([str(each) for each in arguments])


def write(path, text="", mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


@pytest.fixture
def echo(tmp_path):
    return write(tmp_path / "a $b 'c'/bin/nvcc", '#!/bin/sh\nprintf "%s\\n" "$@"\n')


@pytest.mark.parametrize(
    ("listed", "given", "passed"),
    [
        (
            "9.0",
            "-gencode arch=compute_53,code=sm_53 -O3 -gencode=arch=compute_90,code=sm_90",
            "-O3 -gencode=arch=compute_90,code=sm_90",
        ),
        (
            "8.0+PTX",
            "-arch sm_70 -std=c++17",
            "-std=c++20 -gencode=arch=compute_80,code=sm_80 "
            "-gencode=arch=compute_80,code=compute_80",
        ),
        (
            "8.6;9.0",
            "-gencode arch=compute_90a,code=sm_90a",
            "-gencode=arch=compute_90a,code=sm_90a -gencode=arch=compute_86,code=sm_86",
        ),
        ("", "-arch sm_70 -std=c++23", "-arch sm_70 -std=c++23"),
        ("Hopper", "-arch=sm_90", "-arch=sm_90"),
    ],
)
def test_the_nvcc_wrapper(tmp_path, echo, listed, given, passed):
    wrapper = write(tmp_path / "nvcc", nvcc_wrapper(echo.parents[1], 20))
    environ = {"PATH": os.environ["PATH"], "TORCH_CUDA_ARCH_LIST": listed}
    output = subprocess.check_output([wrapper, "a b.cu", *given.split()], env=environ, text=True)
    assert output.splitlines() == ["a b.cu", *passed.split()]


def test_the_cxx_wrapper_touches_only_torch_extensions(tmp_path, echo):
    wrapper = write(tmp_path / "g++", cxx_wrapper(echo, 20))
    assert subprocess.check_output([wrapper, "-std=c++14"]) == b"-std=c++14\n"
    output = subprocess.check_output([wrapper, "-std=gnu++17", "-DTORCH_EXTENSION_NAME=x"])
    assert output == b"-std=c++20\n-DTORCH_EXTENSION_NAME=x\n"


def test_an_assembled_toolkit_outlives_its_sources(tmp_path):
    conda, wheel, home = tmp_path / "conda", tmp_path / "wheel", tmp_path / "home"
    for name in ("bin/nvcc", "bin/python", "nvvm/bin/cicc", "targets/x-linux/include/cuda.h"):
        write(conda / name, "compiler")
    write(conda / "targets/x-linux/lib/libcudart.so.12.4")
    (conda / "targets/x-linux/lib/libcudart.so.12").symlink_to("libcudart.so.12.4")
    for name in ("include/cuda.h", "include/cublas_v2.h", "lib/libcublas.so.12"):
        write(wheel / name, "wheel")
    for _ in range(2):
        assert tool("assemble-toolkit", home, conda, wheel) == 0
    shutil.rmtree(conda)
    shutil.rmtree(wheel)
    assert all(path.exists() for path in home.rglob("*"))
    assert (home / "lib64/libcudart.so").exists() and (home / "lib64/libcublas.so").exists()
    assert (home / "include/cuda.h").read_text() == "compiler"
    assert os.listdir(home / "bin") == ["nvcc"]


def test_a_copied_project_has_no_old_build_and_keeps_its_links(tmp_path):
    project = tinyext(tmp_path / "project")
    for name in ("build/old.txt", "ops/old.so", ".venv/pyvenv.cfg", "ops/build/kept.py"):
        write(project / name)
    write(tmp_path / "shared.h", "shared")
    (project / "shared.h").symlink_to("../shared.h")
    copy = tmp_path / "far/copy"
    assert tool("copy-source", project, copy) == 0
    copied = {str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_file()}
    assert copied == {
        "bind.cpp",
        "kernel.cu",
        "setup.py",
        "pyproject.toml",
        "ops/build/kept.py",
        "shared.h",
    }


def test_the_first_wheel_that_exists_is_fetched(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write(tmp_path / "host/second+cu12.whl", "wheel")
    wheel = tmp_path / "x.whl"
    with code_host(tmp_path / "host") as url:
        assert tool("download", wheel, f"{url}/first.whl") == 1
        status = tool("download", wheel, f"{url}/first.whl", f"{url}/second+cu12.whl")
    assert (status, wheel.read_text()) == (0, "wheel")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_planned_git_steps_fetch_the_tag(tmp_path, monkeypatch):
    monkeypatch.setattr("lab.machines.CACHE", tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    commit(tinyext(tmp_path / "host/Dao-AILab/causal-conv1d.git"), tag="v1.4.0")
    with code_host(tmp_path / "host") as url:
        snapshot, sources = builder({"causal-conv1d": "1.4.0"}), Sources(code_host=url)
        plan = plans("extension-not-built", snapshot, "", sources, module="causal_conv1d_cuda")[-1]
        for step in plan.steps[:3]:
            subprocess.run(step.argv, check=True, capture_output=True)
    assert (step.folder / "causal-conv1d/kernel.cu").exists()
