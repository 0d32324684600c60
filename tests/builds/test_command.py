import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudafix.core.machine.builds.command import Tool, parse_install


def parse(line):
    return parse_install(shlex.split(line))


@pytest.mark.parametrize(
    ("line", "tool", "wanted"),
    [
        ("pip install flash_attn==2.8.3 -v", Tool.PIP, ["flash-attn"]),
        (
            "/v/bin/python3.11 -u -m pip -q install -i mirror mamba-ssm[dev]",
            Tool.PIP,
            ["mamba-ssm"],
        ),
        ("pip3 install -e .[test]", Tool.PIP, ["."]),
        ("pip install -e project", Tool.PIP, ["project"]),
        ("pip install pkg-1.0.tar.gz", Tool.PIP, ["pkg-1.0.tar.gz"]),
        ("pip install git+ssh://host/a/b.git#egg=My_Ext", Tool.PIP, ["my-ext"]),
        ("uv pip install --python /v/bin/python ./tinyext", Tool.UV_PIP, ["./tinyext"]),
        ("uv add causal-conv1d", Tool.UV_PROJECT, ["causal-conv1d"]),
        ("uv sync --extra cuda", Tool.UV_PROJECT, ["./"]),
        ("python ops/setup.py build_ext --inplace", Tool.SETUP_PY, ["ops/"]),
        ("conda run -n ml pip install apex", Tool.PIP, ["apex"]),
        ("bash -c 'rm -rf build; pip install ./ext 2>&1 | tee log'", Tool.PIP, ["./ext"]),
    ],
)
def test_reads_what_is_installed(line, tool, wanted):
    command = parse(line)
    assert command.tool is tool
    assert [item.name or item.location for item in command.wanted] == wanted


@pytest.mark.parametrize(
    "line", ["python train.py install", "pip list", "echo pip install x", "uv run x.py", "sh -c ls"]
)
def test_other_commands_are_not_installs(line):
    assert parse(line) is None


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
    assert parse(line).isolated(environ) is isolated


def test_a_script_keeps_its_folder_and_variables():
    command = parse("sh -c 'export CC=gcc-9; cd ops && MAX_JOBS=2 pip install -r req.txt -f w .'")
    assert command.in_script
    assert command.folder == "ops"
    assert command.variables == {"CC": "gcc-9", "MAX_JOBS": "2"}
    assert command.requirement_files == ("req.txt",)
    assert command.index_options == ("-f", "w")


WORDS = st.sampled_from("pip install uv env sh -c -e -r -m python setup.py x==1 . ' ;".split())


@given(st.lists(WORDS | st.text(max_size=6), max_size=8))
def test_any_arguments_are_read_without_error(argv):
    command = parse_install(argv)
    assert command is None or command.argv == tuple(argv)
