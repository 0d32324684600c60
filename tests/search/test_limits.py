"""Where the search looks, and when it stops."""

import socket

import pytest
from lab.index import make_wheel, serve

BROKEN = "from hubbub import fetch"


@pytest.fixture(autouse=True)
def hubbub(project):
    for minor in range(3):
        project.publish(f"hubbub 1.{minor}", "fetch = 1")
    project.install("hubbub 2.0")


def as_pip_user(project):
    """With no uv of their own, pip's settings are the only ones that count."""
    project.variables["PATH"] = f"{project.environment.prefix}/bin:/usr/bin:/bin"
    project.variables["PIP_INDEX_URL"] = ""
    return project.folder / "pip.conf"


def test_only_pips_own_index_is_asked_and_with_its_password(project, tmp_path):
    project.login = "ann:s3cret"
    settings = as_pip_user(project)
    url = project.index.url.replace("://", f"://{project.login}@")
    settings.write_text(f"[global]\nindex-url = {url}/simple\n")
    project.install("private-tool 1.0")
    # Every request for another host would come to this one, as its proxy.
    with serve(tmp_path / "elsewhere") as elsewhere:
        project.variables |= dict.fromkeys(("https_proxy", "http_proxy"), elsewhere.url)
        project.variables |= {"PIP_CONFIG_FILE": str(settings), "UV_DEFAULT_INDEX": elsewhere.url}
        _, report = project.run(BROKEN, "--dry-run")

    assert report["findings"][0]["fixes"][0]["title"] == "Install hubbub 1.2"
    assert elsewhere.requests == []
    assert not any("private" in path for path in project.index.requests)
    assert "s3cret" not in str(report)


def test_a_folder_of_wheels_and_a_constraint_are_kept_to(project):
    as_pip_user(project)
    project.write("limits.txt", "hubbub!=1.2\n")
    project.variables |= {"PIP_NO_INDEX": "1", "PIP_CONSTRAINT": "limits.txt"}
    project.variables["PIP_FIND_LINKS"] = str(project.index.root / "hubbub")
    assert project.offers(BROKEN)[0]["title"] == "Install hubbub 1.1"
    assert project.index.requests == []


def test_uv_stops_at_the_first_index_that_has_a_name(project, tmp_path):
    with serve(tmp_path / "public") as public:
        make_wheel(public.root / "simple/hubbub", "hubbub", "1.9", {"hubbub.py": "fetch = 1"})
        project.variables["UV_INDEX"] = f"{project.index.url}/simple"
        project.variables["UV_DEFAULT_INDEX"] = f"{public.url}/simple"
        assert project.offers(BROKEN)[0]["title"] == "Install hubbub 1.2"
    assert public.requests == []


def test_no_source_is_built(project):
    for wheel in (project.index.root / "hubbub").glob("hubbub-1*"):
        wheel.rename(wheel.with_name(wheel.name.replace("-py3-none-any.whl", ".tar.gz")))
    assert not project.offers(BROKEN)
    assert not any(path.endswith(".tar.gz") for path in project.index.requests)


def test_no_network_is_said_at_once(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.variables["UV_DEFAULT_INDEX"] = f"http://127.0.0.1:{closed.getsockname()[1]}/simple"
        assert not project.offers(BROKEN)
    assert "The package index at 127.0.0.1" in project.declined


def test_a_spent_budget_says_what_was_tried(project):
    project.publish("hubbub 1.3", "import time; time.sleep(600); fetch = 1")
    assert not project.offers(BROKEN, budget=5)
    assert "used up its 5 s" in project.declined
    assert "Tried: hubbub 1.3" in project.declined
