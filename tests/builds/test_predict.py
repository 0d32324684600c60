import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab.builds import builder, saved_variables
from lab.machines import CACHE
from lab.sources import tinyext

from cudafix.core.machine.builds.project import read_project
from cudafix.core.model.request import Sources
from cudafix.fixes.builds.predict import predict_build

INSTALL = "pip install --no-build-isolation ./tinyext"


@pytest.fixture
def predict(tmp_path):
    return lambda snapshot, command: predict_build(
        snapshot, tuple(shlex.split(command)), tmp_path, CACHE, Sources()
    )


def causes(prediction):
    return {problem.cause for problem in prediction.problems}


def test_a_sound_build_has_no_problem_and_no_plan(predict, tmp_path):
    tinyext(tmp_path / "tinyext")
    prediction = predict(builder(), INSTALL)
    assert (prediction.problems, prediction.plan, prediction.prebuilt) == ((), None, False)


def test_every_reason_comes_with_one_plan(predict):
    snapshot = builder(nvcc="12.4", gcc="16.1.0")
    prediction = predict(snapshot, "pip install flash-attn")
    assert causes(prediction) == {
        "build-isolation",
        "toolkit-torch-mismatch",
        "host-compiler-too-new",
        "cxx-standard-too-old",
    }
    assert {"CUDA_HOME", "CC", "CXX", "PYTORCH_NVCC"} <= saved_variables(prediction.plan).keys()


def test_a_fitting_wheel_makes_the_compiler_irrelevant(predict):
    snapshot = builder(torch="2.8.0+cu128", nvcc="12.8", gcc="16.1.0")
    prediction = predict(snapshot, "pip install --no-build-isolation flash-attn==2.8.3")
    assert prediction.prebuilt and not prediction.problems
    prediction = predict(snapshot, "pip install flash-attn")
    assert prediction.plan.id == "install-prebuilt-wheel"


def test_a_gpu_that_the_package_cannot_use_has_no_plan(predict):
    prediction = predict(builder(gpu=("Tesla T4", 75)), "pip install flash-attn")
    assert "gpu-arch-unsupported" in causes(prediction)
    assert prediction.plan is None


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"nvcc": ["-gencode", "arch=compute_70,code=sm_70"]}, {"toolkit-too-new"}),
        ({"preamble": "if 0: flag = 'arch=compute_35,code=sm_35'\n"}, set()),
        ({"cxx": ["-std=c++17"], "host_includes": ["torch/extension.h"]}, {"cxx-standard-too-old"}),
        ({"cxx": ["-std=c++17"]}, set()),
        ({"preamble": "import numpy\n"}, {"build-dependency-missing"}),
        ({"preamble": "try: import numpy\nexcept ImportError: pass\n"}, set()),
    ],
)
def test_a_local_project_is_read_and_not_run(predict, tmp_path, source, expected):
    folder = tinyext(tmp_path / "tinyext", **source)
    with open(folder / "setup.py", "a") as script:
        script.write(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    assert causes(predict(builder(), INSTALL)) == expected
    assert not (tmp_path / "ran").exists()


def test_requirements_files_and_missing_sources(predict, tmp_path):
    (tinyext(tmp_path / "tinyext") / "kernel.cu").unlink()
    (tmp_path / "needs.txt").write_text("# ours\n-e ./tinyext  # kernels\nrequests\n")
    prediction = predict(builder(), "pip install -r needs.txt")
    assert causes(prediction) == {"source-incomplete", "build-isolation"}
    assert "How requests is built is not known" in prediction.notes[1]


@pytest.mark.parametrize(
    "command", ["python train.py", "pip install torch", "pip install xformers"]
)
def test_what_compiles_nothing_has_a_note_and_no_problem(predict, command):
    prediction = predict(builder(nvcc=None), command)
    assert prediction.notes and not prediction.problems


FRAGMENTS = ["setup(name=", "'a.cu'", ")", "[project]\n", "name = 1\n", "[build-system]\n"]
TEXT = st.lists(st.sampled_from([*FRAGMENTS, "requires = [1]\n"]) | st.text(max_size=5)).map(
    "".join
)


@settings(max_examples=50)
@given(TEXT, TEXT)
def test_any_project_files_are_read_without_error(tmp_path, setup, pyproject):
    (tmp_path / "setup.py").write_text(f"#\n{setup}", errors="replace")
    (tmp_path / "pyproject.toml").write_text(pyproject, errors="replace")
    assert read_project(tmp_path).folder == tmp_path


def test_a_build_at_first_use_is_predicted_from_the_script(predict, tmp_path):
    (tmp_path / "a.py").write_text(
        "from torch.utils.cpp_extension import load\nload('a', ['a.cu'])"
    )
    prediction = predict(builder(nvcc=None, tools={}), "python a.py")
    assert causes(prediction) == {"nvcc-missing", "build-tool-missing"}


def test_a_builds_bounds_never_move_a_package_that_programs_run_with(predict, tmp_path):
    project = tinyext(tmp_path / "tinyext") / "pyproject.toml"
    project.write_text('[build-system]\nrequires = ["numpy==1.23", "setuptools>=81", "torch"]')
    (problem,) = predict(builder({"numpy": "2.1"}), INSTALL).problems
    assert problem.title == "The build needs setuptools>=81 in this environment"


@pytest.mark.parametrize(("pip", "expected"), [("24.0", set()), ("25.3", {"build-isolation"})])
def test_older_pip_does_not_isolate_a_bare_setup_py(predict, tmp_path, pip, expected):
    (tinyext(tmp_path / "tinyext") / "pyproject.toml").unlink()
    assert causes(predict(builder({"pip": pip}), "pip install ./tinyext")) == expected


@pytest.mark.parametrize(
    ("script", "command", "predicted"),
    [
        ("project(k LANGUAGES CXX CUDA)", "cmake -B build", {"toolkit-too-new"}),
        ("project(k)\nenable_language(CUDA)", "sh -c 'cmake -S . && make'", {"toolkit-too-new"}),
        ("project(k CUDA)", "cmake --build build", set()),
        ("project(k CUDA)", "cmake -S other", set()),
        ("project(CUDA CXX)", "cmake .", set()),
        ("project(k)\nif(GPU)\n  enable_language(CUDA)\nendif()", "cmake .", set()),
    ],
)
def test_a_cmake_project_that_enables_cuda(predict, tmp_path, script, command, predicted):
    (tmp_path / "CMakeLists.txt").write_text(script)
    assert causes(predict(builder(variables={"CUDAARCHS": "61"}), command)) == predicted


def test_torch_has_no_say_in_a_plain_cmake_build(predict, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("project(k CUDA)")
    assert causes(predict(builder(torch="2.5.1+cu124", variables={}), "cmake .")) == set()
    assert causes(predict(builder(nvcc=None), "cmake .")) == {"nvcc-missing"}


@pytest.mark.parametrize(
    ("preamble", "predicted"),
    [
        ('HEADERS = "third_party/cutlass/include"\n', {"source-incomplete"}),
        ('HEADERS = "third_party/cutlass"\nFETCH = "git submodule update"\n', set()),
        ("", set()),
    ],
)
def test_an_empty_submodule_counts_where_setup_py_needs_it(predict, tmp_path, preamble, predicted):
    project = tinyext(tmp_path / "tinyext", preamble=preamble)
    (project / "third_party/cutlass").mkdir(parents=True)
    (project / ".gitmodules").write_text('[submodule "c"]\n\tpath = third_party/cutlass\n')
    prediction = predict(builder(), INSTALL)
    assert causes(prediction) == predicted
    assert (prediction.plan and prediction.plan.id) == ("fetch-submodules" if predicted else None)


def test_a_wheel_that_setup_py_would_fetch_and_that_does_not_load_is_foreseen(predict):
    snapshot = builder(torch="2.6.0+cu124", nvcc="12.4")
    prediction = predict(snapshot, "pip install --no-build-isolation flash-attn")
    assert causes(prediction) == {"extension-abi-mismatch"}
    assert prediction.plan.title.endswith("flash-attn 2.7.4.post1")
    pinned = predict(snapshot, "pip install --no-build-isolation flash-attn==2.8.3")
    assert saved_variables(pinned.plan)["FLASH_ATTENTION_FORCE_BUILD"] == "TRUE"
