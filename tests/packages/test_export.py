"""Saved plans are judged by running them."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cudafix.core.model.plan import (
    CHECK_CANNOT_RUN,
    ChangeCommand,
    Check,
    ClearCache,
    EditVariables,
    Extent,
    Install,
    MakeLinks,
    Manual,
    Plan,
    Prepare,
    WriteFile,
)
from cudafix.core.model.variables import Action, VariableEdit
from cudafix.tui.output.script import as_dockerfile, as_script

AWKWARD = 'it\'s a "dir" $HOME `touch hit` $(touch hit) \\ <<EOF;&*'
TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)


def plan_of(*steps, title="Test"):
    return Plan("test", title, steps, Extent.WHEEL, why=title, cautions=(title,))


def run_script(plan, folder):
    script = as_script(plan).encode()
    return subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True)


def run_dockerfile(plan, folder):
    """As Docker reads it: continued lines are joined, and each RUN has its own shell."""
    for line in as_dockerfile(plan).replace("\\\n", "").split("\n"):
        assert not line or line.startswith(("# ", "RUN ", "ENV "))
        if line.startswith("RUN "):
            argv = json.loads(line[4:]) if line.startswith("RUN [") else ["sh", "-c", line[4:]]
            done = subprocess.run(argv, cwd=folder, capture_output=True)
            if done.returncode:
                break
    return done


@pytest.mark.parametrize("run", [run_script, run_dockerfile])
@pytest.mark.parametrize("name", [AWKWARD, "plain", "two\nlines"])
def test_every_kind_of_step_runs_in_an_awkward_folder(tmp_path, run, name):
    home = tmp_path / name
    (home / "fresh" / "stale").mkdir(parents=True)
    (home / "cached").mkdir()
    note = ("sh", "-c", 'printf %s "$NOTE" > note')
    plan = plan_of(
        Prepare("Make", note, home / "fresh", {"NOTE": name}, cwd=home / "fresh", fresh=True),
        WriteFile("Write", home / "bin" / "tool", f"#!/bin/sh\ntouch ran\n# {AWKWARD}%s\n", True),
        MakeLinks("Link", ((home / "links" / "tool", home / "bin" / "tool"),)),
        Install("Install", (str(home / "links" / "tool"),), cwd=home),
        ClearCache("Clear", (home / "cached",)),
        Manual("Reboot\ntouch hit", ("touch", "hit"), "touch hit\ntouch hit"),
        ChangeCommand("Replay", ("touch", "hit")),
        Check("Cannot tell", ("sh", "-c", f"exit {CHECK_CANNOT_RUN}")),
        title="Fix\ntouch hit\rtouch hit",
    )
    assert run(plan, tmp_path).returncode == 0
    assert {path.name for path in home.iterdir()} == {"fresh", "bin", "links", "ran"}
    assert [path.name for path in (home / "fresh").iterdir()] == ["note"]
    assert (home / "fresh" / "note").read_text() == name
    assert (home / "bin" / "tool").read_text().endswith(f"{AWKWARD}%s\n")
    assert not list(tmp_path.rglob("hit"))


@pytest.mark.parametrize("run", [run_script, run_dockerfile])
@pytest.mark.parametrize("failing", [Check("No", ("false",)), Install("No", ("false",), cwd=".")])
def test_a_failure_stops_the_plan(tmp_path, run, failing):
    assert run(plan_of(failing, Install("Go on", ("touch", "later"))), tmp_path).returncode != 0
    assert not (tmp_path / "later").exists()


@settings(max_examples=40)
@given(argument=TEXT, value=TEXT)
def test_arguments_and_variables_arrive_unchanged(tmp_path, argument, value):
    show = ("sh", "-c", 'printf "%s|%s" "$1" "$NOTE"', "sh", argument)
    edit = EditVariables(value, (VariableEdit("NOTE", Action.SET, value),))
    done = run_script(plan_of(edit, Check(argument, show), title=argument), tmp_path)
    assert done.stdout == f"{argument}|{value}".encode()


@pytest.mark.parametrize(
    ("action", "line"),
    [
        (Action.SET, r'ENV NOTE="/a \$b \"c\""'),
        (Action.PREPEND, r'ENV NOTE="/a \$b \"c\"${NOTE:+:$NOTE}"'),
        (Action.APPEND, r'ENV NOTE="${NOTE:+$NOTE:}/a \$b \"c\""'),
    ],
)
def test_variables_become_env_instructions(action, line):
    step = EditVariables("Set", (VariableEdit("NOTE", action, '/a $b "c"'),))
    assert line in as_dockerfile(plan_of(step)).splitlines()


def test_unsetting_never_becomes_an_empty_value():
    step = EditVariables("Unset", (VariableEdit("CUDA_VISIBLE_DEVICES", Action.UNSET),))
    lines = as_dockerfile(plan_of(step)).splitlines()
    assert all(line.startswith("#") for line in lines if line)
    assert any("CUDA_VISIBLE_DEVICES" in line for line in lines)
