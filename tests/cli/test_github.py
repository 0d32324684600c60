"""In GitHub Actions."""

import json
import os
import re
import subprocess

import pytest
from lab.user import cudafix

HOSTILE = (
    "RuntimeError: The NVIDIA driver on your system is too old (found version 12020). "
    "##[set-output name=a]b <img src=x> 100%0A::error::x https://me:hunter2secret@example.org\n"
)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    for name in ("GITHUB_ENV", "GITHUB_STEP_SUMMARY"):
        monkeypatch.setenv(name, str(tmp_path / name))
    return tmp_path


def test_the_next_step_has_the_variables_of_the_fix(demo, job):
    done = cudafix("--yes", "--", *demo.command)
    assert "::warning title=cudafix%3A cuda-library-missing::" in done.stderr
    variables = dict(line.split("=", 1) for line in (job / "GITHUB_ENV").read_text().splitlines())
    with_no_hook = ["python", "-S", "train.py"]
    assert subprocess.run(with_no_hook, capture_output=True).returncode == 1
    assert subprocess.run(with_no_hook, env={**os.environ, **variables}).returncode == 0
    assert "Applied" in (job / "GITHUB_STEP_SUMMARY").read_text()


@pytest.mark.parametrize("view", ["--plain", "--json"])
def test_a_finding_is_an_annotation_and_log_text_stays_text(job, view):
    done = cudafix(view, "--no-probe", "--log", "-", stdin=HOSTILE.encode())
    lines = (done.stdout + done.stderr).splitlines()
    (command,) = [line for line in lines if re.search(r"^\s*::|##\[", line)]
    assert command.startswith("::error title=cudafix%3A driver-too-old::") and "%250A" in command
    summary = (job / "GITHUB_STEP_SUMMARY").read_text()
    assert "&lt;img" in summary and "\n" not in summary.strip()
    assert "hunter2secret" not in summary + command
    if view == "--json":
        assert "##[" in json.loads(done.stdout)["findings"][0]["evidence"][0]["text"]
