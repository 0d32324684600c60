import os
import shutil
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from lab.builds import builder, plans
from lab.sources import code_host, commit, tinyext

from cudafix.core.changes.tools.downloads import conda_forge_channel
from cudafix.core.changes.tools.main import main
from cudafix.core.model.request import Sources
from cudafix.fixes.builds.needs.flags import cxx_wrapper, nvcc_wrapper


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
def test_a_mirror_serves_the_tag_and_its_submodules(tmp_path, monkeypatch):
    monkeypatch.setattr("lab.machines.CACHE", tmp_path / "cache")
    host = tmp_path / "host"
    commit(tinyext(host / "NVIDIA/cutlass.git"), tag="v1")
    project = tinyext(host / "Dao-AILab/causal-conv1d.git")
    subprocess.run(["git", "clone", "-q", host / "NVIDIA/cutlass.git", project / "cutlass"])
    module = '[submodule "c"]\npath = cutlass\nurl = https://github.com/NVIDIA/cutlass.git\n'
    write(project / ".gitmodules", module)
    commit(project, tag="v1.4.0")
    snapshot, sources = builder({"causal-conv1d": "1.4.0"}), Sources(code_host=host.as_uri())
    plan = plans("extension-not-built", snapshot, "", sources, module="causal_conv1d_cuda")[-1]
    environ = {**os.environ, "GIT_ALLOW_PROTOCOL": "file"}
    for step in plan.steps[:3]:
        subprocess.run(step.argv, check=True, capture_output=True, env=environ)
    assert (step.folder / "causal-conv1d/cutlass/kernel.cu").exists()


def test_a_busy_host_is_asked_again_and_never_said_to_lack_the_file(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    statuses = [503, 200, *[503] * 4]

    class Busy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}/a.whl"
        results = [tool("download", tmp_path / "a.whl", url) for _ in range(2)]
        server.shutdown()
    assert results == [0, 1]
    assert "The file may exist" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("condarc", "channel"),
    [
        ("", "conda-forge"),
        ("channel_alias: https://m.example/", "https://m.example/conda-forge"),
        ("channels: [https://m.example/c/conda-forge/]", "https://m.example/c/conda-forge"),
        (
            "channel_alias: https://o.example\ncustom_channels: {conda-forge: https://m.example}",
            "https://m.example/conda-forge",
        ),
    ],
)
def test_conda_forge_is_reached_through_the_users_mirror(tmp_path, condarc, channel):
    write(tmp_path / ".condarc", condarc)
    assert conda_forge_channel({"HOME": str(tmp_path)}) == channel
