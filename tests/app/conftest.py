import shutil

import pytest

from cudafix.core.session.demo import stage_demo


@pytest.fixture
def demo(tmp_path, monkeypatch):
    """A real fault in an active throwaway environment: a library that the loader cannot find."""
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    staged = stage_demo(tmp_path / "demo", tell=lambda words: None, download=False)
    for name, value in staged.activation.items():
        monkeypatch.setenv(name, value)
    return staged
