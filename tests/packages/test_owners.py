"""Who else owns the packages, and what is shown instead of a bare install."""

from dataclasses import replace
from pathlib import Path

import pytest
from lab.machines import machine, situation

from cudafix.core.model.plan import Install, Manual
from cudafix.core.model.snapshot import Manager
from cudafix.fixes.installer import install_steps
from cudafix.tui.output.script import step_lines

INDEX = "https://mirror.example/whl/cu126"


def steps(pin="torch==2.14.1+cu126", index=INDEX, installer="pip", **target):
    snapshot = machine(packages={"numpy": "2.3.0"})
    packages = {name: replace(p, installer=installer) for name, p in snapshot.packages.items()}
    snapshot = replace(snapshot, target=replace(snapshot.target, **target), packages=packages)
    return install_steps(situation("", snapshot), [pin], index=index)


def shown(manual_steps):
    assert all(isinstance(step, Manual) for step in manual_steps)
    return "\n".join(line for step in manual_steps for line in step_lines(step))


def test_a_system_python_gets_a_venv_and_is_never_forced():
    text = shown(steps(externally_managed=True))
    assert "-m venv .venv" in text
    assert "break-system-packages" not in text


def test_poetry_gets_an_explicit_source():
    text = shown(steps(manager=Manager.POETRY, manifest=Path("/p/pyproject.toml")))
    assert f"source add --priority=explicit pytorch-cu126 {INDEX}" in text
    assert "add --source=pytorch-cu126 torch==2.14.1+cu126" in text


@pytest.mark.parametrize(
    ("manifest", "table"),
    [("pixi.toml", "[pypi-dependencies]"), ("pyproject.toml", "[tool.pixi.pypi-dependencies]")],
)
def test_pixi_gets_the_manifest_lines(manifest, table):
    text = shown(steps(manager=Manager.PIXI, manifest=Path("/p", manifest)))
    assert f'{table}\ntorch = {{ version = "==2.14.1+cu126", index = "{INDEX}" }}' in text


@pytest.mark.parametrize(
    ("pin", "spec"),
    [
        ("torch==2.14.1+cu126", "'pytorch=2.14.1=cuda12*'"),
        ("numpy==1.26.4", "numpy=1.26.4"),
        ("numpy<2", "'numpy<2'"),
    ],
)
def test_what_conda_installed_is_left_to_conda(pin, spec):
    assert shown(steps(pin, installer="conda", manager=Manager.CONDA)).endswith(
        f"--channel=conda-forge {spec}"
    )


def test_what_pip_installed_in_conda_is_repaired_directly():
    assert isinstance(steps(manager=Manager.CONDA)[-1], Install)


def test_the_locked_version_can_be_installed_again_without_the_manifest():
    *_, last = steps("numpy==2.3.0", "", manager=Manager.POETRY, manifest=Path("/p/pyproject.toml"))
    assert isinstance(last, Install)
    assert not last.also_changes
