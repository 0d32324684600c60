"""Saved variables hold with no activation, in a Python that has never heard of cudafix."""

import json
import os
import subprocess
import sys
import sysconfig
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab.environments import UV
from lab.libraries import needs_gcc
from lab.workbench import Workbench, undo

from cudafix.core.changes.saved_variables import portable_hook, saved_edits
from cudafix.core.changes.startup import hook
from cudafix.core.model.plan import EditVariables
from cudafix.core.model.variables import Action, VariableEdit, apply_edits

PATH = "LD_LIBRARY_PATH"
MODULE = """
#include <Python.h>
#include <dlfcn.h>
%(declarations)s
static PyObject *ask(PyObject *self, PyObject *none) { return PyLong_FromLong(%(answer)s); }
static PyMethodDef methods[] = {{"ask", ask, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "user", 0, -1, methods};
PyMODINIT_FUNC PyInit_user(void) { return PyModule_Create(&module); }
"""
OPENS = """
static int opened(void) {
    char name[999];
    snprintf(name, sizeof name, "%s", %s);
    void *library = dlopen(name, RTLD_NOW);
    return library ? ((int (*)(void))dlsym(library, "version"))() : -1;
}
"""
ASK = "import user; print(user.ask())"
LOADED = "print('libcudnn' in open('/proc/self/maps').read())"
pytestmark = needs_gcc


def compile_to(path, source, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    include = f"-I{sysconfig.get_path('include')}"
    argv = ["gcc", "-shared", "-fPIC", include, "-o", path, "-xc", "-", "-xnone", *options]
    subprocess.run(argv, input=source, text=True, check=True)
    return path


def library(folder, version, name="libcudnn.so.9", *options):
    source = f"int version(void) {{ return {version}; }}"
    return compile_to(folder / name, source, f"-Wl,-soname,{name}", *options)


def linking(folder, needed, *options):
    source = MODULE % {"declarations": "int version(void);", "answer": "version()"}
    return compile_to(folder / "user.so", source, needed, *options)


def opening(folder, pattern, arguments):
    source = MODULE % {"declarations": OPENS % (pattern, arguments), "answer": "opened()"}
    return compile_to(folder / "user.so", source)


def save(bench, action, value, name=PATH):
    bench.repair(EditVariables("Set", (VariableEdit(name, action, str(value)),)))


def says(bench, program, *options, start=(), **variables):
    argv = [*start, bench.environment.python, *options, "-c", program]
    done = subprocess.run(argv, env=variables, cwd=bench.folder, capture_output=True, text=True)
    return done.stdout.strip() or done.stderr.strip().splitlines()[-1]


def test_a_missing_library_is_found_however_python_is_started_until_undo(bench):
    folder = bench.site / "nvidia/lib"
    linking(bench.site, library(folder, 9))
    before = bench.fingerprint()
    save(bench, Action.APPEND, folder)
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-S', '-c', {ASK!r}])"
    assert says(bench, ASK) == says(bench, ASK, "-I") == "9"
    assert says(bench, child, PYTHONPATH=str(bench.site)) == "9"
    uv_run = (UV, "run", "--no-project", "--no-cache", "--offline", "-p", bench.environment.python)
    assert says(bench, ASK, start=uv_run) == "9"
    undo()
    assert "cannot open shared object file" in says(bench, ASK)
    assert bench.fingerprint() == before


def test_nothing_is_loaded_for_a_program_that_does_not_want_it(bench):
    linking(bench.site, library(bench.folder / "lib", 9))
    compile_to(bench.site / "other/user.so", MODULE % {"declarations": "", "answer": "1"})
    save(bench, Action.APPEND, bench.folder / "lib")
    assert says(bench, f"import ctypes, math, other.user; {LOADED}") == "False"
    assert says(bench, f"import user; {LOADED}") == "True"
    assert says(bench, "import sys; print('_cudafix_preload' in sys.modules)") == "False"


@pytest.mark.parametrize(
    "pattern, arguments",
    [("%s", '"libcudnn.so.9"'), ("%s.%d", '"libcudnn.so", 9'), ("lib%s.so.%d", '"cudnn", 9')],
)
def test_a_library_that_a_module_opens_by_itself(bench, pattern, arguments):
    library(bench.folder / "lib", 9)
    opening(bench.site, pattern, arguments)
    assert says(bench, ASK) == "-1"
    save(bench, Action.APPEND, bench.folder / "lib")
    assert says(bench, ASK) == "9"


def test_a_library_that_only_a_plugin_beside_the_module_needs(bench):
    needed = library(bench.folder / "lib", 9)
    compile_to(bench.site / "libprovider.so", "", "-Wl,--no-as-needed", needed)
    opening(bench.site, f"{bench.site}/%s", '"libprovider.so"')
    save(bench, Action.APPEND, bench.folder / "lib")
    assert says(bench, ASK) == "9"


def test_ctypes_finds_it_and_what_it_needs_in_another_folder(bench):
    inner = library(bench.folder / "inner", 1, "libinner.so.1")
    library(bench.folder / "outer", 7, "libouter.so.2", "-Wl,--no-as-needed", inner)
    save(bench, Action.APPEND, bench.folder / "outer")
    save(bench, Action.APPEND, bench.folder / "inner")
    for name in ("'libouter.so.2'", "ctypes.util.find_library('outer')"):
        assert says(bench, f"import ctypes.util; print(ctypes.CDLL({name}).version())") == "7"
    assert "libnone.so: cannot open" in says(bench, "import ctypes; ctypes.CDLL('libnone.so')")
    assert says(bench, "import ctypes; print(ctypes.CDLL(None).abs(-3))") == "3"


@pytest.mark.parametrize("action", [Action.PREPEND, Action.REMOVE])
def test_a_wrong_copy_on_the_path_loses(bench, action):
    right, wrong = library(bench.site / "lib", 9), library(bench.folder / "old", 8)
    linking(bench.site, right, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib")
    shadowed = {PATH: str(wrong.parent)}
    assert says(bench, ASK, **shadowed) == "8"
    save(bench, action, (right if action is Action.PREPEND else wrong).parent)
    assert says(bench, ASK, **shadowed) == says(bench, ASK) == "9"


def test_a_preload_beats_an_rpath_and_a_folder_does_not(bench):
    own, newer = library(bench.site / "lib", 8), library(bench.folder / "new", 9)
    linking(bench.site, own, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib")
    save(bench, Action.PREPEND, newer.parent)
    assert says(bench, ASK) == "8"
    save(bench, Action.PREPEND, newer, "LD_PRELOAD")
    assert says(bench, ASK) == "9"


def test_a_copy_that_the_user_puts_on_the_path_later_wins(bench):
    linking(bench.site, library(bench.folder / "lib", 9))
    save(bench, Action.APPEND, bench.folder / "lib")
    assert says(bench, ASK, **{PATH: str(library(bench.folder / "mine", 10).parent)}) == "10"


def test_a_module_that_arrives_later_is_served_too(bench):
    right, wrong = library(bench.folder / "lib", 9), library(bench.folder / "old", 8)
    save(bench, Action.PREPEND, right.parent)
    linking(bench.folder, right)
    assert says(bench, ASK, **{PATH: str(wrong.parent)}) == "9"


def test_a_wrong_value_is_corrected_and_a_later_choice_stands(tmp_path, monkeypatch):
    name = "CUDA_VISIBLE_DEVICES"
    monkeypatch.setenv(name, "7")
    bench = Workbench(tmp_path)
    save(bench, Action.UNSET, "", name)
    show = f"import os; print(repr(os.environ.get('{name}')))"
    assert [says(bench, show, **{name: each}) for each in ("7", "3", "")] == ["None", "'3'", "''"]


def test_a_folder_taken_off_pythonpath_hides_nothing(bench):
    for folder, text in ((bench.site, "own"), (bench.folder / "other", "other")):
        folder.mkdir(exist_ok=True)
        (folder / "thing.py").write_text(f"print({text!r})")
    save(bench, Action.REMOVE, bench.folder / "other", "PYTHONPATH")
    assert says(bench, "import thing", PYTHONPATH=str(bench.folder / "other")) == "own"


def test_the_edits_outlive_an_activation_script_that_is_made_anew(bench):
    save(bench, Action.APPEND, bench.site / "lib")
    edits = saved_edits(bench.prefix)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bench.prefix], check=True)
    assert (
        saved_edits(bench.prefix)
        == edits
        == (VariableEdit(PATH, Action.APPEND, f"{bench.site}/lib"),)
    )


def test_a_hook_for_another_environment_names_no_path_of_this_one(bench, tmp_path):
    edit = VariableEdit(PATH, Action.APPEND, str(bench.site / "lib"))
    other = Workbench(tmp_path / "teammate")
    opening(other.site, "%s", '"libcudnn.so.9"')
    library(other.site / "lib", 9)
    for name, text in portable_hook([edit], bench.prefix).items():
        assert str(bench.prefix) not in text
        (other.site / name).write_text(text)
    assert says(other, ASK) == "9"


def test_the_hook_gives_back_what_it_changed(bench):
    save(bench, Action.SET, "/toolkit", "CUDAFIX_TEST_HOME")
    program = (
        "import os, json, _cudafix_startup as h; h.restore(); print(json.dumps({**os.environ}))"
    )
    assert "CUDAFIX_TEST_HOME" not in json.loads(says(bench, program))


VALUES = st.sampled_from(["/a", "/b", "/c"])
EDITS = st.builds(VariableEdit, st.just("X"), st.sampled_from(Action), VALUES)


@given(EDITS, st.lists(VALUES, unique=True), st.none() | VALUES)
def test_the_hook_agrees_with_activation(edit, entries, found):
    environ = {"X": ":".join(entries)} if entries else {}
    edit = edit.correcting(found)
    if edit.action is Action.APPEND and edit.value in entries:
        return  # it is reached already, and the hook leaves it where it is
    expected = apply_edits(environ, [edit])
    rows = [(edit.name, edit.action.value, edit.value, edit.when)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hook, "os", SimpleNamespace(environ=environ, path=os.path))
        patch.setattr(hook, "EDITS", rows)
        patch.setattr(hook, "before", {})
        hook.start()
    assert environ == expected
