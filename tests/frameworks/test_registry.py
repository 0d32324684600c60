import ast

import pytest
from lab.machines import machine

from cudafix.core.frameworks.registry import FRAMEWORKS, framework_of, install_line, stack_names
from cudafix.core.model.fact import known


@pytest.mark.parametrize("framework", FRAMEWORKS, ids=lambda each: each.name)
def test_a_table_agrees_with_itself(framework):
    table = framework.table
    assert ast.parse(f"{table.loads}\n{table.runs}").body
    assert {build.package for build in table.builds} <= set(table.packages)
    assert all(framework_of(name) is framework for name in framework.distributions + table.modules)


@pytest.mark.parametrize(
    ("name", "cuda", "line"),
    [
        ("jaxlib", None, "jax[cuda12]"),
        ("jax", 13, "jax[cuda13]"),
        ("tensorflow", 12, "tensorflow[and-cuda]"),
        ("tensorflow", 13, ""),
        ("onnxruntime", 12, "onnxruntime-gpu>=1.19,<1.27"),
        ("cupy_backends.cuda", 13, "cupy-cuda13x"),
        ("faster-whisper", 11, "ctranslate2>=3,<4"),
        ("torch", 12, ""),
        ("pandas", 12, ""),
    ],
)
def test_install_lines(name, cuda, line):
    assert install_line(name, cuda) == line


@pytest.mark.parametrize(
    ("packages", "device", "cuda"),
    [
        ({"jax": "0.6.2", "jaxlib": "0.6.2"}, "cpu", None),
        ({"jax": "0.6.2", "jaxlib": "0.6.2", "jax-cuda12-plugin": "0.6.2"}, "cuda", 12),
        ({"jax": "0.4.23", "jaxlib": "0.4.23+cuda11.cudnn86"}, "cuda", 11),
        ({"jax": "0.6.2", "jaxlib": "0.6.2", "jax-rocm60-plugin": "0.6.2"}, "rocm", None),
        ({"onnxruntime": "1.22.0"}, "cpu", None),
        ({"onnxruntime-gpu": "1.27.0"}, "cuda", 13),
        ({"tensorflow": "2.14.1"}, "cuda", 11),
        ({"numba": "0.61.0"}, "", None),
        ({"numba-cuda": "0.30.4", "cuda-bindings": "12.9.1"}, "cuda", 12),
    ],
)
def test_the_installed_build(packages, device, cuda):
    (build,) = machine(torch=None, packages=packages).frameworks
    assert (build.device, known(build.cuda)) == (device, cuda)


def test_the_stack_is_what_drives_the_gpu():
    held = {"torchvision": "0.29.1", "nvidia-cublas": "13.1", "cupy-cuda13x": "13.6.0"}
    free = {"numpy": "2.4", "onnxruntime": "1.22", "numba": "0.61", "nvidia-ml-py": "13"}
    assert stack_names(machine(packages=held | free)) == {"torch", *held}
