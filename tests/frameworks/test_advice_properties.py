"""Every cause with every fix: nothing is offered for what is not there."""

import re

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from lab.machines import machine, situation

from cudafix.core.diagnosis.causes import CAUSES
from cudafix.core.frameworks.registry import FRAMEWORKS
from cudafix.core.model.finding import NO_CAUSE
from cudafix.core.model.plan import Plan
from cudafix.fixes.registry import PLANNERS
from cudafix.tui.output.script import step_lines

JAX = {"jax": "0.8.0", "jaxlib": "0.8.0"}
INSTALLS = [
    JAX,
    JAX | {"jax-cuda13-plugin": "0.8.0"},
    {"tensorflow": "2.20"},
    {"onnxruntime": "1.22"},
    {"onnxruntime-gpu": "1.30"},
    {"cupy-cuda12x": "13.6"},
    {"ctranslate2": "4.4.0"},
    {"numba": "0.61"},
    {"llama-cpp-python": "0.3.9"},
]
# A log that shows one of these has named the framework.
ONLY_WITH = {
    "torch": "torch-too-.*|.*torch-(mismatch|incompatible)|extension-.*|triton-.*|bnb-.*"
    "|companion-.*|mkl-mismatch|build-isolation|jit-cache-stale|arch-list-invalid",
    "tensorrt": "engine-version-mismatch",
}
CUDA_WHEEL = re.compile(
    r"(?:pip \w+|uv add) .*(?:\+cu\d|whl/cu|nvidia-|\[(?:and-)?cuda|-gpu|-cuda1| '?triton\b(?!-))"
)


def offered(asked):
    planners = (each for each in PLANNERS if asked.finding.cause in each.causes)
    for answer in (each.plan(asked) for each in planners):
        for plan in answer if isinstance(answer, list | tuple) else ():
            if isinstance(plan, Plan):
                steps = [line for step in plan.steps for line in step_lines(step)]
                yield from ((plan.id, line) for line in (plan.title, plan.why, *steps))


@pytest.mark.parametrize("torch", ["2.9.1+rocm6.4", "2.9.1+xpu"])
def test_no_cuda_wheel_beside_another_vendors_torch(torch):
    packages = JAX | {"torchvision": "0.20.1", "xformers": "0.0.28", "onnxruntime": "1.22"}
    snapshot = machine(None, None, torch, packages=packages, nvcc=None)
    wrong = {
        f"{cause}, {plan}: {line}"
        for cause in CAUSES.keys() - NO_CAUSE
        for package in (("triton",) if cause == "triton-missing" else ("torch", *packages))
        for plan, line in offered(situation(cause, snapshot, package=package))
        if CUDA_WHEEL.search(line) and "uninstall" not in line
    }
    assert not wrong, "\n".join(sorted(wrong))


@settings(max_examples=8, phases=[Phase.generate])
@given(
    st.lists(st.sampled_from(INSTALLS), min_size=1, max_size=2),
    st.sampled_from([("535.104.05", "12.2"), ("580.95.05", "13.0")]),
    st.sampled_from([("GTX 1080 Ti", 61), ("H100", 90)]),
    st.booleans(),
)
def test_no_fix_names_a_framework_that_is_neither_installed_nor_logged(sets, driver, gpu, blamed):
    snapshot = machine(gpu, driver, None, packages={k: v for s in sets for k, v in s.items()})
    details = {"package": snapshot.frameworks[0].package} if blamed else {}
    absent = [each for each in FRAMEWORKS if not each.installed(snapshot)]
    wrong = {
        f"{cause}, {plan}: {line}"
        for cause in CAUSES.keys() - NO_CAUSE
        for plan, line in offered(situation(cause, snapshot, **details))
        for framework in absent
        if re.search(rf"(?i)(?<![a-z])(?:py)?{framework.table.modules[0]}", line)
        and not re.fullmatch(ONLY_WITH.get(framework.name, ""), cause)
    }
    assert not wrong, "\n".join(sorted(wrong))
