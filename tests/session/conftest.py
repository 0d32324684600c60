import pytest
from lab.world import World


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)
