"""Requirements that cannot be installed as they are pinned."""

import pytest

INSTALL = ("--", "uv", "pip", "install", "-r", "requirements.txt")


@pytest.fixture(autouse=True)
def releases(project):
    for minor in range(8):
        project.publish(f"tokens 0.{minor}")
    for major, needs in enumerate(("==0.0", ">=0.2,<0.3", ">=0.4,<0.6", ">=0.6"), 1):
        project.publish(f"models {major}.0", "", f"tokens{needs}")


def test_the_nearest_pin_is_edited_and_the_rest_of_the_file_stays(project):
    text = b"# ours\r\nmodels[all] == 3.0\r\ntokens == 0.3 ; os_name == 'posix'  # why\r\n"
    (project.folder / "requirements.txt").write_bytes(text)
    assert project.cudafix("--yes", *INSTALL)[0] == 1
    assert (project.folder / "requirements.txt").read_bytes() == text

    assert project.cudafix("--yes", "--unsafe", *INSTALL)[0] == 0
    assert (project.folder / "requirements.txt").read_bytes() == text.replace(b" == 0.3", b"==0.4")
    assert project.versions() == {"models": "3.0", "tokens": "0.4"}


@pytest.mark.real
def test_a_release_with_no_wheel_for_this_python_gives_way_to_the_next(project):
    wheel = project.publish("kernels 1.0")
    wheel.rename(wheel.with_name("kernels-1.0-cp36-cp36m-manylinux1_x86_64.whl"))
    project.publish("kernels 1.1")
    project.publish("kernels 2.0")
    project.write("base.txt", "kernels==1.0\nmodels==3.0\ntokens==0.3\n")
    project.write("requirements.txt", "-r base.txt\n")
    status, report = project.cudafix("--yes", "--unsafe", *INSTALL)
    assert status == 0, str(report["findings"])
    assert (project.folder / "base.txt").read_text() == "kernels==1.1\nmodels==3.0\ntokens==0.4\n"


def test_pins_on_the_command_line_are_shown(project):
    _, report = project.cudafix(
        "--dry-run", "--", "uv", "pip", "install", "models==3.0", "tokens==0.3"
    )
    fixes = {fix["title"]: fix["risk"] for fix in report["findings"][0]["fixes"]}
    assert fixes["Ask for tokens==0.4 instead"] == "manual"
