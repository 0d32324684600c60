"""`cudafix init`, in real shells."""

import os
import shutil
from pathlib import Path

import pytest
from app.terminal import Terminal
from lab.user import CUDAFIX

from cudafix.tui.last_failure import output_of

SHELLS = {
    "bash": ("bash --norc", 'eval "$(cudafix init bash)"'),
    "zsh": ("zsh -f", 'eval "$(cudafix init zsh)"'),
    "fish": ("fish --no-config", "cudafix init fish | source"),
}


@pytest.fixture
def hooked(demo, tmp_path, request):
    if not (shutil.which("tmux") and shutil.which(request.param)):
        pytest.skip(f"tmux or {request.param} is not installed")
    program = demo.folder / "train.py"
    program.write_text("open('runs', 'a').write('x')\n" + program.read_text())
    shell, hook = SHELLS[request.param]
    path = f"{os.environ['PATH']}:{Path(CUDAFIX).parent}"
    environ = {**os.environ, "PATH": path, "HOME": str(tmp_path), "LANG": "C.UTF-8"}
    with Terminal(tmp_path / "tmux", shell, cwd=demo.folder, environ=environ) as terminal:
        terminal.type(f"{hook}; expr 1000 + 234\n")
        terminal.see("1234")
        terminal.type("python train.py\n")
        terminal.see("OSError")
        yield terminal


@pytest.mark.parametrize("hooked", SHELLS, indirect=True)
def test_the_failure_is_read_from_the_pane_and_not_run_again(hooked):
    hooked.type("cudafix\n")
    hooked.see("cuda-library-missing", "$ python train.py", "not run again yet", "review fix")
    assert Path("runs").read_text() == "x"


@pytest.mark.parametrize("hooked", ["bash"], indirect=True)
def test_outside_tmux_it_is_offered_and_enter_runs_it(hooked):
    hooked.type("TMUX_PANE= cudafix\n")
    hooked.see("Just failed", "python train.py")
    assert Path("runs").read_text() == "x"
    hooked.press("Enter")
    hooked.see("cuda-library-missing", "review fix")


@pytest.mark.parametrize(
    ("screen", "output"),
    [
        ("$ make\nold\n$ make\nnew\nerror: make\n$ cudafix\n\n", "new\nerror: make"),
        ("~ ❯ make        12:01\nfailed to run make\n~ ❯ cudafix", "failed to run make"),
        ("scrolled away\n$ cudafix\n", ""),
    ],
)
def test_the_output_of_the_last_run_alone_is_taken(screen, output):
    assert output_of("make", screen) == output
