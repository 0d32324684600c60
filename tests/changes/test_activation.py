"""Saved variables hold in real shells, and go again on deactivation."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab.environments import UV, clone
from lab.workbench import Workbench, undo

from cudafix.core.changes.saved_variables import saved_edits
from cudafix.core.model.errors import UnreadableRecord
from cudafix.core.model.outcome import StepStatus
from cudafix.core.model.plan import EditVariables
from cudafix.core.model.variables import Action, VariableEdit, apply_edits, shell_lines, shell_named

ODD = "/a b/'c'/\"d\"/$HOME/`id`/$(id)/*/[e]/!f/\\g\\/;#é"
EDITS = (
    VariableEdit("LD_LIBRARY_PATH", Action.REMOVE, "/old"),
    VariableEdit("LD_LIBRARY_PATH", Action.PREPEND, ODD),
    VariableEdit("PATH", Action.PREPEND, "/toolkit/bin"),
    VariableEdit("CPATH", Action.APPEND, "/toolkit/include"),
    VariableEdit("LIBRARY_PATH", Action.REMOVE, "/only"),
    VariableEdit("CUDA_HOME", Action.SET, f"{ODD}\nsecond line"),
    VariableEdit("CC", Action.SET, "=gcc"),
    VariableEdit("BNB_CUDA_VERSION", Action.UNSET),
)
SAVED = tuple(
    edit.correcting({"CC": "", "BNB_CUDA_VERSION": "118 *"}.get(edit.name)) for edit in EDITS
)
START = {
    "PATH": "/usr/bin:/bin",
    "LD_LIBRARY_PATH": "/kept one:/old:/last",
    "LIBRARY_PATH": "/only",
    "CC": "",
    "BNB_CUDA_VERSION": "118 *",
}
NAMES = {edit.name for edit in EDITS}
# The options that make each shell strict and deaf to this user's own files; its activation script.
SHELLS = {
    "bash": (["-euo", "pipefail"], ". ./env/bin/activate"),
    "dash": (["-eu"], ". ./env/bin/activate"),
    "zsh": (["-feu"], ". ./env/bin/activate"),
    "fish": (["--no-config"], "source env/bin/activate.fish"),
    "tcsh": (["-f"], "set prompt = x\nsource env/bin/activate.csh"),
}


@pytest.fixture(autouse=True)
def wrong_values(monkeypatch):
    """They are found in the environment in which the fix is applied."""
    monkeypatch.setenv("CC", START["CC"])
    monkeypatch.setenv("BNB_CUDA_VERSION", START["BNB_CUDA_VERSION"])
    monkeypatch.delenv("CUDA_HOME", raising=False)


def states(folder, shell, *stages, start=START):
    """The edited variables after each stage of one script."""
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    (folder / "show.py").write_text("import json, os; print(json.dumps(dict(os.environ)))")
    (folder / "script").write_text("".join(f"{s}\n{sys.executable} -IS show.py\n" for s in stages))
    argv = [shutil.which(shell), *SHELLS[shell][0], "script"]
    environ = {"HOME": str(folder), "LANG": "C.UTF-8", "OSTYPE": "linux", **start}
    done = subprocess.run(argv, cwd=folder, env=environ, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    shown = map(json.loads, done.stdout.splitlines())
    return [
        {k: v for k, v in each.items() if k in NAMES or "cudafix" in k.lower()} for each in shown
    ]


def edited(state):
    return {name: value for name, value in state.items() if name in NAMES}


def activated(bench):
    return apply_edits({**START, "PATH": f"{bench.prefix}/bin:{START['PATH']}"}, EDITS)


@pytest.mark.parametrize("maker", ["venv", "uv"])
@pytest.mark.parametrize("shell", SHELLS)
def test_activating_twice_and_deactivating(tmp_path, shell, maker):
    if maker == "uv":
        subprocess.run([UV, "venv", "-q", "-p", sys.executable, tmp_path / "env"], check=True)
    bench = Workbench(tmp_path)
    bench.repair(EditVariables("Set", EDITS[:3]), EditVariables("Set", EDITS[1:]))
    activate = SHELLS[shell][1]
    once, twice, after = states(tmp_path, shell, activate, activate, "deactivate")
    assert edited(once) == edited(twice) == activated(bench)
    assert after == START


@pytest.mark.parametrize("shell", SHELLS)
def test_what_the_user_changed_meanwhile_survives_deactivation(bench, shell):
    bench.repair(EditVariables("Set", EDITS))
    mine = (VariableEdit("CPATH", Action.PREPEND, "/mine"), VariableEdit("CC", Action.SET, "clang"))
    lines = "\n".join(shell_lines(mine, activated(bench), shell_named(shell)))
    *_, after = states(bench.folder, shell, SHELLS[shell][1], lines, "deactivate")
    assert after == {**START, "CPATH": "/mine", "CC": "clang"}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_value_chosen_later_is_not_overruled(bench, shell):
    bench.repair(EditVariables("Set", EDITS))
    later = {**START, "CC": "clang", "BNB_CUDA_VERSION": "126", "CUDA_HOME": ""}
    (active,) = states(bench.folder, shell, SHELLS[shell][1], start=later)
    assert (active["CC"], active["BNB_CUDA_VERSION"], active["CUDA_HOME"]) == ("clang", "126", "")


@pytest.mark.parametrize("maker", ["venv", "uv"])
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "tcsh"])
def test_a_second_venv_gets_none_of_the_edits(bench, shell, maker):
    bench.repair(EditVariables("Set", EDITS))
    other = {"uv": [UV, "venv", "-q", "-p", sys.executable]}.get(maker)
    other = other or [sys.executable, "-m", "venv", "--without-pip"]
    subprocess.run([*other, bench.folder / "other"], check=True)
    first = SHELLS[shell][1]
    second = first.replace("env/", "other/")
    _, in_second, after = states(bench.folder, shell, first, second, "deactivate")
    assert in_second == {**START, "PATH": f"{bench.folder}/other/bin:{START['PATH']}"}
    assert after == START


def test_nor_does_one_that_a_job_script_activates(bench):
    bench.repair(EditVariables("Set", EDITS))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bench.folder / "other"])
    job = f"bash -c '. other/bin/activate; {sys.executable} -IS show.py'; exit"
    (seen,) = states(bench.folder, "bash", f"{SHELLS['bash'][1]}; {job}")
    assert seen["LD_LIBRARY_PATH"] == START["LD_LIBRARY_PATH"]


def test_edits_of_format_1_are_read_and_kept(bench):
    note = '{"format": 1, "edits": [["CC", "set", "gcc-12"], ["CPATH", "append", "/a"]]}'
    with (bench.prefix / "bin/activate").open("a") as script:
        script.write(
            f"\n# >>> Added by cudafix. `cudafix undo` removes it. >>>\n# cudafix edits: {note}\n"
            "# <<< Added by cudafix <<<\n"
        )
    old = (VariableEdit("CC", Action.SET, "gcc-12"), VariableEdit("CPATH", Action.APPEND, "/a"))
    assert saved_edits(bench.prefix) == old
    bench.repair(EditVariables("Set", EDITS[:1]))
    assert saved_edits(bench.prefix) == (*old, EDITS[0])
    assert states(bench.folder, "bash", SHELLS["bash"][1])[0]["CC"] == "gcc-12"


@pytest.mark.parametrize("shell", SHELLS)
def test_conda_s_scripts(bench, shell):
    (bench.prefix / "conda-meta").mkdir()
    before = bench.fingerprint()
    bench.repair(EditVariables("Set", EDITS))
    source, suffix = "source" if shell in ("fish", "tcsh") else ".", shell_named(shell)
    on, off = (f"{source} env/etc/conda/{m}activate.d/zz-cudafix.{suffix}" for m in ("", "de"))
    _, twice, after = states(bench.folder, shell, on, on, off)
    assert (edited(twice), after) == (apply_edits(START, EDITS), START)
    undo()
    assert bench.fingerprint() == before


@pytest.mark.real
def test_a_real_conda_activation(tmp_path):
    clone("bare", tmp_path / "env", tool="conda")
    Workbench(tmp_path).repair(EditVariables("Set", EDITS))
    hook = f'set +u; eval "$({shutil.which("micromamba")} shell hook -s bash)"'
    stages = (hook, "micromamba activate ./env", "micromamba deactivate")
    before, active, after = states(tmp_path, "bash", *stages)
    assert active["LD_LIBRARY_PATH"] == f"{ODD}:/kept one:/last"
    assert active["PATH"].startswith(f"/toolkit/bin:{tmp_path}/env/bin:")
    assert after == before


@pytest.mark.parametrize("shell", SHELLS)
def test_lines_for_the_current_shell(tmp_path, shell):
    lines = "\n".join(shell_lines(EDITS, START, shell_named(shell)))
    assert states(tmp_path, shell, lines) == [apply_edits(START, EDITS)]


@settings(max_examples=10)
@given(st.text(st.characters(codec="utf-8", exclude_characters=":\0"), min_size=1))
def test_general_lines_keep_any_text_as_text(tmp_path_factory, text):
    edits = [
        VariableEdit("CPATH", Action.PREPEND, text),
        VariableEdit("CC", Action.SET, text),
        VariableEdit("LD_LIBRARY_PATH", Action.REMOVE, "/old"),
        VariableEdit("LD_LIBRARY_PATH", Action.APPEND, text),
    ]
    folder = tmp_path_factory.mktemp("lines")
    assert states(folder, "bash", "\n".join(shell_lines(edits))) == [apply_edits(START, edits)]


def test_saving_again_changes_nothing_and_undo_forgets(bench):
    before = bench.fingerprint()
    bench.repair(EditVariables("Set", EDITS))
    once = bench.fingerprint()
    bench.repair(EditVariables("Set", EDITS))
    assert (saved_edits(bench.prefix), bench.fingerprint()) == (SAVED, once)
    undo()
    undo()
    assert (saved_edits(bench.prefix), bench.fingerprint()) == ((), before)


def test_an_environment_made_anew_has_no_edits(bench):
    bench.repair(EditVariables("Set", EDITS))
    shutil.rmtree(bench.prefix)
    assert saved_edits(Workbench(bench.folder).prefix) == ()


def test_where_nothing_can_be_written_edits_are_kept_in_the_state_folder(tmp_path):
    bench = Workbench(tmp_path, externally_managed=True)
    os.unlink(bench.prefix / "bin/activate")
    before = bench.fingerprint()
    bench.repair(EditVariables("Set", EDITS))
    assert (saved_edits(bench.prefix), bench.fingerprint()) == (SAVED, before)
    undo()
    assert saved_edits(bench.prefix) == ()


def test_edits_of_a_newer_format_are_refused(bench):
    bench.repair(EditVariables("Set", EDITS))
    script = bench.prefix / "bin/activate"
    script.write_text(script.read_text().replace('"format": 2', '"format": 3'))
    with pytest.raises(UnreadableRecord, match="upgrade cudafix"):
        saved_edits(bench.prefix)


@pytest.mark.parametrize(
    "edit",
    [
        VariableEdit("A;id", Action.SET, "1"),
        VariableEdit("LD_LIBRARY_PATH", Action.PREPEND, ""),
        VariableEdit("LD_LIBRARY_PATH", Action.APPEND, "/a:"),
        VariableEdit("LD_LIBRARY_PATH", Action.PREPEND, "/usr/local/cuda/lib64/stubs/"),
    ],
)
def test_harmful_edits_are_refused(bench, edit):
    assert bench.attempt(EditVariables("Set", (edit,))).status is StepStatus.FAILED
