import shutil

import pytest

from cudafix.core.session.demo import stage_demo


@pytest.fixture
def demo(tmp_path, monkeypatch):
    """The demo's fault, activated, in a folder whose name a careless shell would trip over."""
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    folder = tmp_path / "my project"
    folder.mkdir()
    staged = stage_demo(folder, download=False)
    for name, value in staged.activation.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(folder)
    return staged
