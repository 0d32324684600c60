"""`%cudafix` in a real kernel."""

import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec
from lab.environments import Environment


@contextmanager
def kernel(python):
    """Yields a function that runs a cell, and returns its HTML and all else that it showed."""
    manager = KernelManager(transport="ipc", ip=f"{os.environ['IPYTHONDIR']}/kernel")
    argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager._kernel_spec = KernelSpec(argv=argv)
    manager.start_kernel()
    client = manager.client()
    client.start_channels()

    def run(cell):
        shown = []
        client.execute_interactive(cell, output_hook=lambda m: shown.append(m["content"]))
        html = "".join(each.get("data", {}).get("text/html", "") for each in shown)
        return html, str(shown)

    try:
        client.wait_for_ready(120)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def python_with_no_venv(folder, packages):
    """As on Colab, though it borrows the standard library."""
    stdlib, python = Path(sysconfig.get_path("stdlib")), folder / "bin/python"
    python.parent.mkdir(parents=True)
    shutil.copy(os.path.realpath(sys.executable), python)
    (folder / "lib" / stdlib.name).mkdir(parents=True)
    for entry in stdlib.iterdir():
        if entry.name not in ("site-packages", "EXTERNALLY-MANAGED"):
            (folder / "lib" / stdlib.name / entry.name).symlink_to(entry)
    where = "import site; print(site.getsitepackages()[0])"
    site = Path(subprocess.check_output([python, "-c", where], text=True).strip())
    assert site.is_relative_to(folder)
    return python, shutil.copytree(packages, site)


@pytest.mark.parametrize("in_venv", [pytest.param(True, marks=pytest.mark.real), False])
def test_a_failed_cell_is_diagnosed_fixed_and_passes_after_a_restart(
    demo, in_venv, tmp_path_factory, monkeypatch
):
    home = tmp_path_factory.mktemp("k")
    monkeypatch.setenv("IPYTHONDIR", str(home))
    monkeypatch.delenv("VIRTUAL_ENV")
    python, site = Environment(demo.prefix).python, Environment(demo.prefix).site_packages
    if not in_venv:
        python, site = python_with_no_venv(home / "system", site)
    tools = sysconfig.get_path("purelib")  # ipykernel and cudafix
    (site / "tools.pth").write_text(f"import site; site.addsitedir({tools!r})")
    cell = (demo.folder / "train.py").read_text()
    (demo.folder / "hyperscan.py").write_text("raise SystemExit('a file of the user was imported')")

    with kernel(python) as run:
        run("%load_ext cudafix")
        assert "no cell has failed" in run("%cudafix --yes")[1]
        assert "'ename'" in run(cell)[1]
        html, _ = run("%cudafix")
        assert "cuda-library-missing" in html and "cannot open shared object" in html
        hint = html.rpartition("<pre>")[2].partition("</pre>")[0]
        assert hint.startswith("%cudafix --yes")
        html, shown = run(hint)
        assert "Restart the kernel" in html, shown
    with kernel(python) as run:
        assert "'ename'" not in run(cell)[1]
        assert "Undone" in run("%load_ext cudafix\n%cudafix undo")[0]
