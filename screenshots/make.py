"""Remake every picture: python screenshots/make.py

It breaks a real torch environment in two ways, and repairs it in tmux, once at each size.
The GPUs are the tests' stand-in for NVML. It needs tmux, gcc and a package index.
"""

import os
import re
import shutil
import socket
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))

from app.terminal import Terminal  # noqa: E402
from lab.environments import clone  # noqa: E402
from lab.nvml import gpu_variables  # noqa: E402
from lab.waiting import wait_for  # noqa: E402
from picture import as_svg  # noqa: E402

SIZES = ((80, 24), (160, 50))
HOME = Path(tempfile.gettempdir(), "demo")
PROJECT = HOME / "vision"
CUDAFIX = Path(sys.executable).with_name("cudafix")
PRIVATE = (socket.gethostname(), str(Path.home()), sys.prefix, str(HERE.parent), "http:", "https:")
SETTLE_SECONDS, PATIENCE_SECONDS = 1, 400
TRAIN = """\
import torch

SETTINGS = {"model": "resnet50", "data": "imagenet", "batch": 256, "epochs": 90, "rate": 0.1}


def build_model(name):
    from torchvision import models

    return models.get_model(name)


print("Training with torch", torch.__version__)
for name, value in SETTINGS.items():
    print(f"  {name:<8}{value}")
try:
    model = build_model(SETTINGS["model"])
except RuntimeError as error:
    raise RuntimeError("the model could not be built; check its name") from error
print("Built a model of", sum(p.numel() for p in model.parameters()), "parameters")
"""
SAMPLE = """\
from diffusers import DDPMScheduler

print("Sampling in", DDPMScheduler().config.num_train_timesteps, "steps")
"""
# What the pictures' package index offers. It is a folder, so that no host's name is shown.
RELEASES = (
    "torchvision==0.29.1",
    *(f"huggingface_hub=={version}" for version in ("0.25.2", "0.26.0", "0.30.2", "0.36.0")),
    *(f"diffusers=={version}" for version in ("0.27.2", "0.28.0", "0.29.0", "0.30.3")),
)
HISTORY = "pip install flash-attn\nls\npip install torchvision==0.28.0 --no-deps\npython train.py\n"


def stage():
    """Returns the variables of a shell in which the broken environment is active."""
    PROJECT.mkdir()
    environment = clone("cuda13", PROJECT / ".venv")
    for release in RELEASES:
        environment.pip("download", "--no-deps", "--dest", HOME / "wheels", release)
    environment.pip("install", "diffusers==0.27.2", "huggingface_hub==0.36.0")
    (PROJECT / "sample.py").write_text(SAMPLE)
    environment.pip("install", "--no-deps", "torchvision==0.28.0")
    (PROJECT / "train.py").write_text(TRAIN)
    (HOME / ".bash_history").write_text(HISTORY)
    gpus = gpu_variables(
        count=4, mem_mib=81920, used_mib="76300,61200,9400,0", util="98,91,23,0", procs=1, pid=48211
    )
    return {
        **gpus,
        "LD_LIBRARY_PATH": str(shutil.copytree(gpus["LD_LIBRARY_PATH"], HOME / "driver")),
        "HOME": str(HOME),
        "VIRTUAL_ENV": str(environment.prefix),
        "PATH": f"{environment.prefix}/bin:/usr/local/cuda/bin:/usr/bin:/bin",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(HOME / "wheels"),
        "LANG": "C.UTF-8",
        "COLORTERM": "truecolor",
    }


@contextmanager
def wheels_out_of_reach():
    shutil.rmtree(HOME / ".cache")
    away = (HOME / "wheels").rename(HOME / "away")
    yield
    away.rename(HOME / "wheels")


def tour(terminal, take):
    def step(keys, landmark, name=""):
        terminal.press(*keys.split())
        terminal.see(landmark, seconds=PATIENCE_SECONDS)
        if name:
            take(name)

    def close(dialog):
        terminal.press("Escape")
        wait_for(lambda: dialog not in terminal.text())

    step("", "shows the fix", "start")
    step("Down", "▶ python train.py")
    step("Enter", "enter run it")
    step("Enter", "review fix", "cause")
    step("2", "/ search", "log")
    step("3", "o open log", "machine")
    step("1 e", "What it means", "explain")
    step("e ?", "Help: ", "help")
    step("? C-p", "Change the theme", "palette")
    close("Change the theme")
    step("Enter", "Run step 1", "review")
    step("d", "DRY RUN")
    step("y", "Nothing was changed", "dry-run")
    step("d", "Run step 1")
    step("y", "Run step 2", "consent")
    step("q", "Leave it running", "quit")
    close("Leave it running")
    step("a", "Installing collected packages", "running")
    step("", "at any time", "fixed")
    step("4", "Environment", "history")
    step("u", "Undo this run?", "undo")
    step("y", "is undone")
    step("1", "review fix")
    with wheels_out_of_reach():
        step("Enter", "Run step 1")
        step("a", "enter continue", "failed")
    step(":", "enter run it")
    terminal.type("python sample.py")
    step("Enter", "t what was tried")
    step("t", "Candidates", "search")


def make_pictures(size, environ):
    def take(name):
        wait_for(lambda: "Resolving libraries" not in terminal.text())
        time.sleep(SETTLE_SECONDS)
        shown = terminal.text()
        leaks = [words for words in PRIVATE if re.search(rf"(?<!\w){re.escape(words)}", shown)]
        assert not leaks, f"{name} shows {leaks}:\n{shown}"
        picture = as_svg(terminal.text(colours=True), size, f"cudafix: {name}")
        (HERE / f"{name}-{size[0]}x{size[1]}.svg").write_text(picture)

    server = HOME / f"tmux-{size[0]}"
    with Terminal(server, [CUDAFIX], size=size, cwd=PROJECT, environ=environ) as terminal:
        tour(terminal, take)
        terminal.press("q")
        wait_for(lambda: not terminal.tmux("list-sessions", check=False))
    shutil.rmtree(HOME / ".local")


if __name__ == "__main__":
    HOME.mkdir()
    try:
        variables = stage()
        for each in SIZES:
            make_pictures(each, variables)
    finally:
        shutil.rmtree(HOME, ignore_errors=True)
