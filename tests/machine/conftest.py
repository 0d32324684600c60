import pytest


@pytest.fixture
def environ(tmp_path):
    """A shell on a machine where nothing is installed."""
    return {
        "PATH": str(tmp_path / "bin"),
        "HOME": str(tmp_path / "home"),
        "CUDAFIX_TOOLKIT_FOLDERS": str(tmp_path / "local"),
        "CUDAFIX_PROBE_SECONDS": "120",
    }
