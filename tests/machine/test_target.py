import base64
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab.environments import fingerprint
from machine.staging import BASE_PYTHON, conda_environment, hung, script, site, venv, write

from cudafix.core.machine.command import read_command
from cudafix.core.machine.probe import probe
from cudafix.core.machine.target import find_target, other_environments
from cudafix.core.model.errors import BadInput
from cudafix.core.model.fact import Absent
from cudafix.core.model.snapshot import EnvironmentKind, Manager


@pytest.fixture
def two(tmp_path, environ):
    """`active` is activated, and the commands below should lead to `it`."""
    active, wanted = venv(tmp_path / "active"), venv(tmp_path / "it")
    environ.update(VIRTUAL_ENV=str(active), PATH=f"{active}/bin:{tmp_path}/bin")
    write(wanted / "bin/torchrun", f"#!{wanted}/bin/python\n", 0o755)
    write(wanted / "bin/long", "#!/bin/sh\n'''exec' \"$(dirname x)\"/python\n", 0o755)
    write(wanted / "bin/binary", b"\x7fELF", 0o755)
    write(tmp_path / "plain.py", "#!/usr/bin/env python\n", 0o755)
    script(tmp_path / "job.sh", "#SBATCH don't\nset -e\nsource it/bin/activate # x\npython a.py")
    return active, wanted


@pytest.mark.parametrize(
    "command",
    [
        "it/bin/python|train.py",
        "it/bin/torchrun|train.py",
        "it/bin/long",
        "it/bin/binary",
        "env|-u|X|A=b|it/bin/python",
        "env|-u|X|-C|it|bin/python",
        "env|PATH=it/bin|python",
        "env|PATH=it/bin|./plain.py",
        "timeout|-k|5|60|nice|-n|5|it/bin/python",
        "srun|-p|gpu|--gres=gpu:1|it/bin/torchrun",
        "bash|-c|. it/bin/activate && python x.py",
        "bash|-lc|cd it; export A=1\nrm -rf build && bin/python -c 'a;\nb' > log",
        "bash|-eo|pipefail|-c|ENV=it; if true; then ${ENV}/bin/python; fi",
        "bash|-c|source ~/../it/bin/activate; make",
        "bash|job.sh",
        "./job.sh",
        "sbatch|--time=5|job.sh",
        "uv|pip|install|--python|it/bin/python|torch",
        "uv|pip|install|torch|-p|./it",
        "uv|run|--python=it/bin/python|x.py",
    ],
)
def test_the_command_leads_to_its_environment(command, two, tmp_path, environ):
    assert find_target(command.split("|"), None, environ, tmp_path).prefix == two[1]


@pytest.mark.parametrize(
    "command",
    [
        [],
        ["python", "it/bin/python"],
        ["./plain.py"],
        ["no-such-program"],
        ["uv", "pip", "install", "torch"],
        ["uv", "run", "train.py", "--python", "it/bin/python"],
        ["bash", "-c", "PATH=it/bin ls; python"],
        ["bash", "-c", "echo 'unclosed"],
        ["conda", "run", "python", "x.py", "-n", "4"],
    ],
)
def test_otherwise_the_active_environment(command, two, tmp_path, environ):
    assert find_target(command, None, environ, tmp_path).prefix == two[0]


@pytest.mark.parametrize("named", ["it", "it/bin/python"])
def test_the_python_option_beats_the_command(named, two, tmp_path, environ):
    target = find_target(["python"], Path(named), environ, tmp_path)
    assert (target.python, target.chosen_because) == (two[1] / "bin/python", "--python names it")


def test_path_is_last_and_a_tools_own_environment_is_passed_over(tmp_path, environ):
    own, users = venv(tmp_path / "archive-v0/abc"), venv(tmp_path / "users")
    assert isinstance(find_target([], None, environ, tmp_path), Absent)
    environ["PATH"] = f"{own}/bin:{users}/bin"
    assert find_target([], None, environ, tmp_path).prefix == users


def test_a_shim_is_followed_to_the_real_environment(tmp_path, environ):
    real = venv(tmp_path / "real")
    script(tmp_path / "bin/python", f'exec {real}/bin/python "$@"')
    assert find_target(["python"], None, environ, tmp_path).prefix == real


@pytest.mark.parametrize("named", ["missing", "folder", "notes.txt", "remove.sh", "python3"])
def test_what_is_no_python_is_bad_input_and_is_not_run(named, tmp_path, environ):
    write(tmp_path / "folder/file")
    write(tmp_path / "notes.txt")
    script(tmp_path / "remove.sh", f": > {tmp_path}/ran")
    script(tmp_path / "python3", "echo hello")
    with pytest.raises(BadInput, match=f"--python {named} "):
        find_target([], Path(named), environ, tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "command",
    [
        ["conda", "run", "--no-capture-output", "-n", "train", "python", "-n", "x"],
        ["micromamba", "run", "-p", "mamba/envs/train", "pytest"],
        ["conda", "install", "pytorch", "torchvision", "--name", "train"],
        ["bash", "-c", "conda activate train && pip install x"],
    ],
)
def test_conda_names_its_environment(command, two, tmp_path, environ):
    prefix = conda_environment(tmp_path / "mamba/envs/train")
    environ["MAMBA_ROOT_PREFIX"] = str(tmp_path / "mamba")
    target = find_target(command, None, environ, tmp_path)
    assert (target.prefix, target.kind, target.manager) == (prefix, "conda", "conda")


def test_condas_base_is_told_apart(tmp_path, environ):
    (conda_environment(tmp_path / "base") / "condabin").mkdir()
    assert find_target([], Path("base"), environ, tmp_path).kind is EnvironmentKind.CONDA_BASE


@pytest.mark.parametrize(
    "command",
    [
        ["conda", "run", "-n", "typo", "python"],
        ["uv", "sync"],
        ["pixi", "run", "train"],
        ["poetry", "run", "python"],
        ["bash", "-c", 'source "$(dirname "$0")/it/bin/activate"; python'],
        ["bash", "-c", "python -m venv new; . new/bin/activate; pip install x"],
        ["bash", "-c", "source new/bin/activate && pip install x"],
    ],
)
def test_no_other_environment_stands_in_for_one_that_is_not_there(command, two, tmp_path, environ):
    write(tmp_path / "pyproject.toml")
    del environ["VIRTUAL_ENV"]
    assert isinstance(find_target(command, None, environ, tmp_path), Absent)


def test_a_uv_workspace_member_uses_the_roots_environment(two, tmp_path, environ):
    root = tmp_path / "project"
    write(root / "pyproject.toml", "[tool.uv.workspace]")
    write(root / "uv.lock")
    member = write(root / "member/pyproject.toml").parent
    venv(root / ".venv", "uv = 0.9")
    target = find_target(["uv", "run", "--no-sync", "train.py"], None, environ, member)
    assert (target.manager, target.manifest) == (Manager.UV_PROJECT, root / "pyproject.toml")
    beside = venv(root / "other", "uv = 0.9")
    assert find_target([], beside, environ, root).manager is Manager.UV


def test_poetrys_environment_is_found_by_its_hash(tmp_path, environ):
    project = write(tmp_path / "project/pyproject.toml").parent
    write(project / "poetry.lock")
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(project)).digest()).decode()[:8]
    folder = tmp_path / "home/.cache/pypoetry/virtualenvs"
    venv(folder / f"demo-{digest}-py3.10")
    chosen = venv(folder / f"demo-{digest}-py3.11")
    write(folder / "envs.toml", f'[demo-{digest}]\nminor = "3.11"\n')
    target = find_target(["poetry", "run", "python"], None, environ, project)
    assert (target.prefix, target.manager) == (chosen, Manager.POETRY)


def test_pixi_names_its_environment(tmp_path, environ):
    prefix = conda_environment(tmp_path / ".pixi/envs/gpu")
    manifest = write(tmp_path / "pixi.toml")
    target = find_target(["pixi", "run", "-e", "gpu", "train"], None, environ, tmp_path)
    assert (target.prefix, target.manager, target.manifest) == (prefix, Manager.PIXI, manifest)


def test_the_commands_own_variables_are_seen(two, tmp_path, environ):
    command = ["bash", "-c", "export CC=gcc-9; unset HOME; X=1 ls; CUDA_HOME=/a/$CC python x"]
    seen = read_command(command, environ, tmp_path).environ
    assert (seen["CC"], seen["CUDA_HOME"]) == ("gcc-9", "/a/gcc-9")
    assert not {"HOME", "X"} & seen.keys()


def test_a_value_that_only_a_shell_could_compute_is_not_guessed(two, tmp_path, environ):
    environ["CUDA_HOME"] = "/before"
    command = ["bash", "-c", 'export CUDA_HOME="$(cat place)/cuda" CC=$(which gcc); python x']
    assert read_command(command, environ, tmp_path).environ == environ


def test_sites_are_in_the_interpreters_own_order(tmp_path, environ):
    prefix = venv(tmp_path / "venv", "include-system-site-packages = true")
    write(site(prefix) / "checkout.pth", f"# note\n{tmp_path}\n/nowhere\n")
    environ["PYTHONPATH"] = str(prefix / "bin")
    show = "import sys; print(*sys.path, sep='\\n')"
    real = subprocess.check_output([prefix / "bin/python", "-c", show], env=environ, text=True)
    ours = list(map(str, find_target([], prefix, environ, tmp_path).import_path))
    assert ours == [entry for entry in real.splitlines() if entry in ours]
    assert ours[:3] == [str(prefix / "bin"), str(site(prefix)), str(tmp_path)]


def test_nothing_of_the_target_is_run_or_written(tmp_path, environ):
    prefix = venv(tmp_path / "venv")
    write(site(prefix) / "trap.pth", f"import os; os.mkdir('{prefix}/ran')")
    write(site(prefix) / "sitecustomize.py", "raise SystemExit(1)")
    before = fingerprint(tmp_path)
    snapshot = probe(find_target([], prefix, environ, tmp_path), environ)
    assert fingerprint(tmp_path) == before
    assert str(snapshot.target.version) == "{}.{}.{}".format(*sys.version_info)
    assert not snapshot.target.has_pip


@pytest.mark.parametrize("fault", ["gone", "hung"])
def test_an_environment_whose_python_is_broken_is_read_from_files(fault, tmp_path, environ):
    python = venv(tmp_path / "venv") / "bin/python"
    python.unlink()
    python.symlink_to("/nowhere/python3") if fault == "gone" else hung(python)
    target = find_target([], python, environ | {"CUDAFIX_PROBE_SECONDS": "1"}, tmp_path)
    assert target.version.release == sys.version_info[:2]
    assert target.site_packages == (site(tmp_path / "venv"),)
    assert target.problem


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_environment_is_a_fact(tmp_path, environ):
    site(venv(tmp_path / "venv")).chmod(0o555)
    assert not find_target([], Path("venv"), environ, tmp_path).writable


def test_a_bare_interpreter_is_a_system_python(tmp_path, environ):
    target = find_target([], BASE_PYTHON, environ, tmp_path)
    assert target.kind is not EnvironmentKind.VENV
    assert target.prefix.samefile(sys.base_prefix)


def test_other_environments_are_listed_without_the_current_one(two, tmp_path, environ):
    registered = conda_environment(tmp_path / "elsewhere/env")
    write(tmp_path / "home/.conda/environments.txt", f"{registered}\n/deleted\n")
    found = other_environments(environ, tmp_path, current=two[0])
    assert found == (two[1] / "bin/python", registered / "bin/python")


WORDS = "env bash -c uv run pip conda activate -n -p --python srun A=b -u cd source . $X ( ' ; ~"


@given(st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=9), max_size=9), st.booleans())
def test_any_command_is_followed_without_error(words, as_script):
    command = ["sh", "-c", " ".join(words)] if as_script else words
    seen = read_command(command, {"PATH": "/nowhere"}, Path("/nowhere")).environ
    assert all(isinstance(value, str) for value in seen.values())


def test_a_script_that_calls_itself_ends(tmp_path, environ):
    script(tmp_path / "loop.sh", "./loop.sh; ./loop.sh; ./loop.sh")
    assert isinstance(find_target(["./loop.sh"], None, environ, tmp_path), Absent)
