"""`cudafix check -- pip install X`, with invented packages on an index of the test's own."""

import shlex

import pytest
from lab.environments import UV, clone, fingerprint
from lab.index import serve, unpack
from lab.user import cudafix_json

CUDNN = {"nvidia/cudnn/lib/libcudnn.so.9": "13"}


class Stack:
    def __init__(self, folder, index):
        self.folder, self.index, self.environment = folder, index, clone("bare", folder / "env")
        self.variables = {**index.variables, "PYTHONDONTWRITEBYTECODE": "1"}
        self.pip = f"{self.environment.python} -m pip install"
        cudnn = index.publish("nvidia-cudnn-cu13", "9.1", CUDNN)
        for wheel in (cudnn, *self.publish("2.14.1+cu130", "0.29.1+cu130", [cudnn.parent.name])):
            unpack(wheel, self.environment)
        self.publish("2.10.0+cu128", "0.25.0+cu128")
        index.publish("nvidia-cudnn-cu12", "9.1", dict.fromkeys(CUDNN, "12"))
        index.publish("faces", "1", requires=["torch"])
        index.publish("faces", "2", requires=["torch<2.11"])
        index.publish("speech", "1", requires=["nvidia-cudnn-cu12"])
        index.publish("harmless", "1", requires=["torch"])

    def publish(self, torch, vision, requires=()):
        exact = [f"torch=={torch.partition('+')[0]}"]
        return (
            self.index.publish_torch(torch, requires, ordinary=True),
            self.index.publish_torch(vision, exact, ordinary=True, name="torchvision"),
        )

    def cudafix(self, *options, line):
        command = shlex.split(line)
        return cudafix_json(*options, "--", *command, cwd=self.folder, variables=self.variables)

    def harm(self, line, *options):
        _, report = self.cudafix("check", *options, line=line)
        found = (each for each in report["findings"] if each["cause"] == "install-breaks-stack")
        return next(found, None), report

    def versions(self):
        folders = self.environment.site_packages.glob("*.dist-info")
        return dict(folder.stem.split("-") for folder in folders)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    with serve(folder / "index") as index:
        yield Stack(folder, index)


def offered(finding):
    return " ".join(finding["fixes"][0]["steps"][-1]["command"])


@pytest.mark.parametrize("asked", ["faces", "-r wanted.txt", "-e project"])
def test_a_replaced_torch_is_foreseen_and_the_release_that_fits_is_offered(stack, asked):
    (stack.folder / "wanted.txt").write_text("faces  # ours\n")
    (stack.folder / "project").mkdir(exist_ok=True)
    (stack.folder / "project/pyproject.toml").write_text("[project]\ndependencies = ['faces']")
    before = fingerprint(stack.environment.prefix)
    finding, _ = stack.harm(f"{stack.pip} {asked}")
    assert finding["title"] == "The install would replace torch 2.14.1 with 2.10.0"
    assert "torchvision 0.29.1 is left behind" in finding["explanation"]
    assert offered(finding).endswith("faces==1 torch==2.14.1")
    assert fingerprint(stack.environment.prefix) == before


def test_a_torch_that_is_asked_for_takes_its_companions_along(stack):
    finding, _ = stack.harm(f"{UV} pip install --python env torch==2.10.0")
    assert offered(finding).endswith("torch==2.10.0 torchvision==0.25.0")
    assert stack.harm(offered(finding))[0] is None


def test_a_torch_that_the_gpu_cannot_run_is_foreseen(stack):
    stack.publish("2.5.1+cu124", "0.20.1+cu124")
    line = f"{stack.pip} torch==2.5.1 torchvision"
    finding, _ = stack.harm(line, "--gpu", "RTX 5090", "--driver", "580.95.05")
    assert "sm_120" in finding["title"]


def test_overwritten_libraries_are_foreseen(stack):
    finding, _ = stack.harm(f"{stack.pip} speech")
    assert finding["title"].endswith("would overwrite libcudnn.so.9 of nvidia-cudnn-cu13")
    assert [fix["id"] for fix in finding["fixes"]] == ["own-environment"]


@pytest.mark.parametrize("asked", ["harmless", "--no-deps faces", "faces -c limits.txt"])
def test_a_harmless_install_is_called_so(stack, asked):
    (stack.folder / "limits.txt").write_text("torch>=2.14\n")
    finding, report = stack.harm(f"{stack.pip} {asked}")
    assert finding is None
    assert "It would install 1 package, and keep the GPU stack." in report["notes"]


def test_the_commands_own_index_is_the_only_one_asked(stack, tmp_path):
    with serve(tmp_path) as own:
        own.publish("private", "1")
        stack.index.requests.clear()
        _, report = stack.harm(f"{stack.pip} -i {own.url}/simple private")
    assert "keep the GPU stack" in report["notes"][0]
    assert not stack.index.requests


def test_what_cannot_be_resolved_is_not_guessed(stack):
    finding, report = stack.harm(f"{stack.pip} absent")
    assert finding is None
    assert report["notes"][0].startswith("What it does to the GPU stack is not known")


def test_an_install_that_broke_the_stack_fails_and_is_done_again_in_a_way_that_keeps_it(tmp_path):
    with serve(tmp_path / "index") as index:
        stack = Stack(tmp_path, index)
        before = stack.versions()
        _, report = stack.cudafix("--yes", line=f"{UV} pip install --python env faces")
    assert report["findings"][0]["cause"] == "install-breaks-stack"
    assert [fix["id"] for fix in report["applied"] if fix["kept"]] == ["keep-the-stack"], report
    assert stack.versions() == {**before, "faces": "1"}
