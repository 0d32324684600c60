"""What the search reads before it tries anything: tracebacks, programs and project files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudafix.core.search import user_code
from cudafix.core.search.releases import first_where, has_use
from cudafix.core.search.tracebacks import last_traceback
from cudafix.core.search.vouching import project_requirements

PLAIN = """\
Traceback (most recent call last):
  File "/work/train.py", line 3, in <module>
    import painter
  File "/env/site-packages/painter/__init__.py", line 7, in <module>
    from hubbub import fetch
ImportError: cannot import name 'fetch' from 'hubbub' (/env/site-packages/hubbub/__init__.py)
"""
LATER = (
    'Traceback (most recent call last):\n  File "/env/site-packages/a.py", line 1, in f\n    g()\n'
)


@pytest.mark.parametrize(
    "output",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n"),
        "".join(f"[rank0]: {line}\n" for line in PLAIN.splitlines()),
        PLAIN.replace("ImportError", "\x1b[1;35mImportError\x1b[0m"),
        f"{LATER}ValueError: handled\nepoch 1\n{PLAIN}",
        f"{PLAIN}{LATER}torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n",
        f"{PLAIN}Exception ignored in: <function f>\n{LATER}TypeError: at exit\n",
        f"{PLAIN}\nThe above exception was the direct cause of the following exception:\n\n"
        f"{LATER}RuntimeError: Failed to import\n",
        "train.py:3: in <module>\n    import painter\n"
        "/env/site-packages/painter/__init__.py:7: in <module>\n    from hubbub import fetch\n"
        f"E   {PLAIN.splitlines()[-1]}",
    ],
    ids="plain crlf ranks colour earlier launcher ignored chained pytest".split(),
)
def test_the_same_failure_is_read_however_it_is_printed(output):
    traceback = last_traceback(output)
    assert traceback.signature == last_traceback(PLAIN).signature
    assert traceback.frames[-1] == last_traceback(PLAIN).frames[-1]


def test_generated_code_is_not_taken_for_the_program_after_c():
    generated = '  File "<string>", line 135, in __init__\n  File "/env'
    output = PLAIN.replace("/work/train.py", "<string>").replace('  File "/env', generated)
    assert [frame.line for frame in last_traceback(output).frames] == [3, 7]


@given(st.lists(st.sampled_from(PLAIN.splitlines()) | st.text(max_size=20)))
def test_any_text_gives_a_traceback_with_frames_or_none(lines):
    traceback = last_traceback("\n".join(lines))
    assert traceback is None or all(error.frames for error in traceback.errors)


@given(st.integers(0, 300), st.integers(0, 310))
def test_the_first_release_is_found_in_few_looks(count, first):
    looks = []
    found = first_where(range(count), lambda at: looks.append(at) or at >= first)
    assert found == (first if first < count else None)
    assert len(looks) <= 2 * count.bit_length() + 1


def test_an_import_that_has_moved_under_a_guard_is_no_use():
    use = "from hubbub import fetch"
    assert has_use(["from hubbub import cache, fetch"], use, "fetch")
    assert not has_use(["try:", "    from hubbub import fetch"], use, "fetch")


def test_the_users_own_modules_are_read_and_not_imported(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/__init__.py").write_text("from .net import Net\nimport helpers")
    (tmp_path / "models/net.py").write_text("import torch.nn as nn, numpy")
    (tmp_path / "helpers.py").write_text("import models\ntry:\n    import apex\nexcept: pass")
    program = user_code.parse("import models\nfrom peft import LoraConfig")
    assert user_code.imports([program], [tmp_path]) == [
        "import torch.nn as nn",
        "import numpy",
        "from peft import LoraConfig",
    ]


def test_a_failing_statement_comes_with_its_names_and_nothing_else():
    program = """\
import os, painter
os.remove("old")
size = 2
def main():
    notes = open("notes", "w")
    brush = painter.Brush(size)
    for stroke in brush.strokes(COLOUR):
        publish(stroke)
COLOUR = "red"
main()
"""
    imports, calls = user_code.statements_behind(user_code.parse(program), 7)
    assert "import painter" in imports
    assert calls == [
        "size = 2",
        "COLOUR = 'red'",
        "brush = painter.Brush(size)",
        "next(iter(brush.strokes(COLOUR)), None)",
    ]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements.txt", "# ink\r\nInk_Well[all] >= 1.2  # black\r\n-r other.txt\r\n"),
        ("pyproject.toml", '[project]\nname = "mine"\ndependencies = [\n  "ink-well>=1.2",\n]\n'),
        ("setup.py", "setup(name='mine', install_requires=['ink-well>=1.2'])"),
        ("environment.yml", "name: mine\ndependencies:\n  - pip:\n    - ink-well>=1.2\n"),
    ],
)
def test_a_projects_files_vouch_only_for_their_requirements(tmp_path, file, text):
    (tmp_path / file).write_text(text)
    assert list(project_requirements(tmp_path).values()) == [("ink-well", ">=1.2", file)]
