import pytest
from lab.project import Project


@pytest.fixture
def project(tmp_path):
    with Project.serving(tmp_path) as project:
        yield project
