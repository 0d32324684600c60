import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudafix.core.machine.command import read_command, reassigned
from cudafix.core.model.command import Tool


def read(line, cwd=Path("/nowhere")):
    return read_command(shlex.split(line), {"PATH": "/nowhere"}, cwd)


@pytest.mark.parametrize(
    ("line", "tool", "wanted"),
    [
        ("pip install flash_attn==2.8.3 -v", Tool.PIP, ["flash-attn"]),
        ("/v/python3.11 -u -m pip -q install -i mirror mamba-ssm[dev]", Tool.PIP, ["mamba-ssm"]),
        ("python -W ignore -mpip install x", Tool.PIP, ["x"]),
        ("pip3 install -e .[test]", Tool.PIP, ["."]),
        ("pip install -e project", Tool.PIP, ["project"]),
        ("pip install pkg-1.0.tar.gz", Tool.PIP, ["pkg-1.0.tar.gz"]),
        ("pip install git+ssh://host/a/b.git#egg=My_Ext", Tool.PIP, ["my-ext"]),
        ("uv pip install --python /v/bin/python ./tinyext", Tool.UV_PIP, ["./tinyext"]),
        ("uv add causal-conv1d", Tool.UV_PROJECT, ["causal-conv1d"]),
        ("uv sync --extra cuda", Tool.UV_PROJECT, ["./"]),
        ("python ops/setup.py build_ext --inplace", Tool.SETUP_PY, ["ops/"]),
        ("conda run -n ml pip install apex", Tool.PIP, ["apex"]),
        ("uv run --no-sync python -m pip install apex", Tool.PIP, ["apex"]),
        ("taskset -c 0 pip install apex", Tool.PIP, ["apex"]),
        ("srun -J pip -p conda pip install apex", Tool.PIP, ["apex"]),
        ("sbatch --wrap 'pip install apex'", Tool.PIP, ["apex"]),
        ("bash -c 'rm -rf build; pip install ./ext 2>&1 | tee log'", Tool.PIP, ["./ext"]),
    ],
)
def test_reads_what_is_installed(line, tool, wanted):
    install = read(line).build
    assert install.tool is tool
    assert [item.name or item.location for item in install.wanted] == wanted


@pytest.mark.parametrize(
    ("line", "tool"),
    [
        ("pixi add pytorch", "pixi"),
        ("poetry -C app add torch", "poetry"),
        ("bash -c 'conda install -y numpy'", "conda"),
        ("mamba env update -f environment.yml", "conda"),
        ("pip uninstall -y torch", "pip"),
        ("uv pip sync requirements.txt", "uv"),
        ("bash -c 'conda install x && pip install y'", ""),
    ],
)
def test_whatever_changes_packages_has_effects(line, tool):
    assert read(line).effects.tool == tool


@pytest.mark.parametrize(
    "line",
    [
        "python train.py install",
        "python train.py -m pip install x",
        "pip list",
        "echo pip install x",
        "uv run x.py",
        "sh -c ls",
        "conda list",
        "docker run image pip install x",
        "sudo docker exec box sh -c 'pip install x'",
    ],
)
def test_other_commands_install_nothing_here(line):
    assert read(line).effects is None


def test_a_container_and_a_scheduler_are_named(tmp_path):
    (tmp_path / "job").write_text("#!/bin/bash\n#SBATCH -N1\npip install -r r.txt\npython a.py\n")
    job = read("sbatch -N 1 job", tmp_path)
    assert (job.scheduler, job.scripts) == ("sbatch", (tmp_path / "job",))
    assert job.effects.requirements == ("-r r.txt",)
    assert read("time docker buildx build .").container == "docker build"


def test_a_projects_tool_may_write_its_manifest_and_lock(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "sub").mkdir()
    files = read("poetry add torch", tmp_path / "sub").effects.project_files
    assert files == (tmp_path / "pyproject.toml", tmp_path / "poetry.lock")


@pytest.mark.parametrize(
    ("line", "environ", "isolated"),
    [
        ("pip install x", {}, True),
        ("pip install --no-build-isolation x", {}, False),
        ("pip install x", {"PIP_NO_BUILD_ISOLATION": "1"}, True),
        ("env PIP_NO_BUILD_ISOLATION=0 pip install x", {}, False),
        ("uv pip install x", {"UV_NO_BUILD_ISOLATION": "1"}, False),
        ("python setup.py install", {}, False),
    ],
)
def test_isolation(line, environ, isolated):
    assert read(line).build.isolated(environ) is isolated


def test_a_script_keeps_its_folder_and_variables():
    line = "sh -c 'export CC=gcc-9; A=1 ls; cd ops && MAX_JOBS=2 pip install -r req.txt -f w .'"
    install = read(line).build
    assert (install.folder, install.with_options("-v")) == ("ops", None)
    assert install.variables == {"CC": "gcc-9", "MAX_JOBS": "2"}
    assert (install.requirement_files, install.index_options) == (("req.txt",), ("-f", "w"))


def test_a_variable_is_reassigned_where_the_command_sets_it():
    assert reassigned(("env", "CC=a", "make"), {"CC": "b"}) == ("env", "CC=b", "make")
    script = reassigned(("sh", "-c", "CC='a b' make; NVCC=c ls"), {"CC": "d e"})[2]
    assert script == "CC='d e' make; NVCC=c ls"


def test_a_script_that_calls_itself_ends(tmp_path):
    (tmp_path / "a.sh").write_text("bash a.sh\nbash a.sh\n. ./a.sh\npip install x\n")
    assert read("bash a.sh", tmp_path).install.wanted[0].name == "x"


PREFIXES = ["env A=1", "taskset -c 0", "timeout -k 5 60", "nice -n 5", "srun -p gpu", "sudo -E"]
PREFIXES += ["conda run -n ml", "poetry run", "pixi run -e gpu", "nohup", "flock lock"]
INSTALLS = ["pip install a", "python -m pip install -U a", "uv pip install a", "pixi add a"]
INSTALLS += ["conda install -y a", "poetry add a", "uv add a"]


@given(st.sampled_from(INSTALLS), st.lists(st.sampled_from([*PREFIXES, "sh", "sh"]), max_size=4))
def test_no_wrapper_hides_an_install_or_lets_one_out_of_a_container(bare, wrappers):
    def wrapped(line):
        for wrapper in wrappers:
            script = f"bash -ec {shlex.quote(f'ls && {line} 2>&1 | tee log')}"
            line = script if wrapper == "sh" else f"{wrapper} {line}"
        return read(line)

    assert [each.effects for each in wrapped(bare).installs] == [read(bare).install.effects]
    assert not wrapped(f"docker run image {bare}").installs


WORDS = "pip install uv env sh -c -e -r -m python setup.py x==1 . ' ; run conda cd sbatch --wrap"


@given(st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=6), max_size=8))
def test_any_arguments_are_read_without_error(argv):
    install = read_command(argv, {}, Path("/nowhere")).install
    if install and (louder := install.with_options("-v")):
        assert len(louder) == len(argv) + 1
        assert louder[-len(install.arguments) - 1] == "-v"
