"""Packages and settings that would lead an installer out of the environment."""

import os
import shutil

import pytest
from lab.environments import UV, clone, fingerprint
from lab.index import make_wheel
from lab.machines import situation
from lab.user import cudafix_json

from cudafix.core.changes.risk import assess
from cudafix.core.changes.step_command import StepRunner
from cudafix.core.machine.command import read_command
from cudafix.core.model.plan import Decline, Extent, Install, PackageChange, Plan, Risk
from cudafix.core.model.snapshot import EnvironmentKind, Snapshot, Target
from cudafix.core.model.variables import apply_edits
from cudafix.core.packages.installed import read_packages
from cudafix.core.system.process import Control
from cudafix.fixes.packages import own_copy

CONDA, VENV = EnvironmentKind.CONDA, EnvironmentKind.VENV


@pytest.fixture
def stack(tmp_path):
    """Each folder, in import order, is given as {name: version} or {name: (version, requires)}."""

    def make(kind=CONDA, path=None, user=None, own=None, pth=None):
        folders = {"path": path, "user": user, "env/site": own, "pth": pth}
        for folder, packages in folders.items():
            for name, release in (packages or {}).items():
                version, requires = (release, ()) if isinstance(release, str) else release
                wheel = make_wheel(tmp_path / "wheels", name, version, requires=requires)
                shutil.unpack_archive(wheel, tmp_path / folder, "zip")
        target = Target(
            tmp_path / "env/bin/python",
            tmp_path / "env",
            kind=kind,
            site_packages=(tmp_path / "user", tmp_path / "env/site"),
            import_path=tuple(tmp_path / folder for folder in folders),
            install_folder=tmp_path / "env/site",
        )
        variables = {"PYTHONPATH": f"/src:{tmp_path / 'path'}"}
        return Snapshot(target=target, packages=read_packages(target, {}), variables=variables)

    return make


def installing(snapshot, name, *options):
    argv = ("python", "-m", "pip", "install", *options, name)
    step = Install(
        "Install", argv, (PackageChange(name, "1", "2"),), effects=read_command(argv, {}).effects
    )
    return assess(Plan("test", "Test", (step,), Extent.WHEEL), snapshot)


@pytest.mark.parametrize(
    ("kind", "folder", "risk"),
    [
        (CONDA, "own", Risk.SAFE),
        (CONDA, "user", Risk.UNSAFE),
        (CONDA, "path", Risk.MANUAL),
        (CONDA, "pth", Risk.MANUAL),
        (VENV, "path", Risk.MANUAL),
        (VENV, "pth", Risk.SAFE),
    ],
)
def test_replacing_a_package_is_as_risky_as_where_it_lies(stack, kind, folder, risk):
    assert installing(stack(kind, **{folder: {"numpy": "1"}}), "numpy", "--no-deps").risk is risk


def test_a_folder_that_holds_torch_cannot_be_hidden_from_pip(stack):
    snapshot = stack(user={"torch": "1", "sympy": "1"})
    assert installing(snapshot, "vision").risk is Risk.UNSAFE
    assert installing(snapshot, "vision", "--no-deps").risk is Risk.SAFE


def test_pip_that_resolves_dependencies_sees_no_outside_folder(stack):
    fix = installing(stack(path={"sympy": "1"}, user={"jinja": "1"}), "vision")
    assert fix.risk is Risk.SAFE
    assert fix.plan.steps[0].variables == {"PYTHONPATH": "", "PYTHONNOUSERSITE": "1"}


@pytest.mark.parametrize("setting", ["PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER"])
def test_the_users_pip_settings_cannot_send_an_install_elsewhere(tmp_path, setting):
    environment, elsewhere = clone("bare", tmp_path / "env"), tmp_path / "elsewhere"
    elsewhere.mkdir()
    environ = {**os.environ, setting: "1" if setting == "PIP_USER" else str(elsewhere)}
    wheel = make_wheel(tmp_path / "wheels", "small", "1", {"small.py": ""})
    argv = (str(environment.python), "-m", "pip", "install", "--no-index", str(wheel))
    StepRunner(tmp_path, environ, tmp_path / "output", Control()).run(argv, {})
    assert (environment.site_packages / "small.py").exists()
    assert fingerprint(elsewhere) == {}


def test_pip_is_not_handed_to_another_environments_python(tmp_path):
    environment, other = clone("bare", tmp_path / "env"), clone("bare", tmp_path / "other")
    environ = {**os.environ, "PIP_PYTHON": str(other.python)}
    wheel = make_wheel(tmp_path / "wheels", "small", "1", {"small.py": ""})
    argv = (str(environment.python), "-m", "pip", "install", "--no-index", str(wheel))
    StepRunner(tmp_path, environ, tmp_path / "output", Control()).run(argv, {})
    assert (environment.site_packages / "small.py").exists()
    assert not (other.site_packages / "small.py").exists()


@pytest.mark.parametrize("setting", ["UV_PROJECT", "UV_WORKING_DIR"])
def test_uv_edits_the_project_that_the_step_names(tmp_path, setting):
    ours, other = tmp_path / "ours", tmp_path / "other"
    for project in (ours, other):
        project.mkdir()
        (project / "pyproject.toml").write_text('[project]\nname = "a"\nversion = "1"\n')
    before = fingerprint(other)
    runner = StepRunner(ours, {**os.environ, setting: str(other)}, tmp_path / "output", Control())
    runner.run((str(UV), "add", "--frozen", "--offline", "small"), {})
    assert "small" in (ours / "pyproject.toml").read_text()
    assert fingerprint(other) == before


@pytest.mark.parametrize("folder", ["big", "nvidia/big"])
def test_nothing_is_deleted_through_a_link_out_of_the_environment(stack, tmp_path, folder):
    wheel = make_wheel(tmp_path / "wheels", "big", "1", {f"{folder}/a.py": ""})
    shutil.unpack_archive(wheel, tmp_path / "env/site", "zip")
    (tmp_path / "env/site" / folder).rename(tmp_path / "scratch")
    (tmp_path / "env/site" / folder).symlink_to(tmp_path / "scratch")
    snapshot = stack(VENV, own={"numpy": "1"})
    fix = installing(snapshot, "big", "--no-deps")
    assert fix.risk is Risk.MANUAL
    assert fix.risk_reason == f"big comes from {tmp_path / 'scratch'}, through a link"
    assert installing(snapshot, "numpy").risk is Risk.MANUAL
    assert installing(snapshot, "numpy", "--no-deps").risk is Risk.SAFE


def own_copy_plans(snapshot):
    return own_copy.plan(situation("numpy-abi-mismatch", snapshot))


def test_a_hiding_folder_is_taken_off_the_path(stack):
    snapshot = stack(path={"numpy": "2", "extra": "1"}, own={"numpy": "1"})
    (plan,) = own_copy_plans(snapshot)
    assert plan.title == "Use this environment's own numpy 1"
    assert apply_edits(snapshot.variables, plan.steps[0].edits) == {"PYTHONPATH": "/src"}
    assert plan.cautions == ("This environment will no longer see extra",)


def test_a_hiding_user_site_is_turned_off(stack):
    (plan,) = own_copy_plans(stack(user={"numpy": "2"}, own={"numpy": "1"}))
    assert apply_edits({}, plan.steps[0].edits) == {"PYTHONNOUSERSITE": "1"}


def test_a_folder_stays_where_the_environment_depends_on_it(stack):
    own = {"numpy": "1", "pandas": ("2", ["pytz"])}
    declined = own_copy_plans(stack(user={"numpy": "2", "pytz": "1"}, own=own))
    assert isinstance(declined, Decline)
    assert "the only pytz" in declined.reason


def test_an_unrelated_or_only_copy_is_left_alone(stack):
    assert own_copy_plans(stack(user={"numpy": "2", "six": "2"}, own={"six": "1"})) == ()


@pytest.mark.parametrize(("imports", "kept"), [("numpy", True), ("numpy, extra", False)])
def test_the_folder_stays_on_the_path_where_the_command_needs_it(tmp_path, imports, kept):
    environment = clone("bare", tmp_path / "env")
    error = 'raise ValueError("numpy.dtype size changed, may indicate binary incompatibility")'
    for folder, wheel in [
        (environment.site_packages, make_wheel(tmp_path, "numpy", "1.26.4")),
        (tmp_path / "shared", make_wheel(tmp_path, "numpy", "2.1.0", {"numpy.py": error})),
        (tmp_path / "shared", make_wheel(tmp_path, "extra", "1")),
    ]:
        shutil.unpack_archive(wheel, folder, "zip")
    before = fingerprint(tmp_path / "shared")
    command = (environment.python, "-c", f"import {imports}")
    variables = {"PYTHONPATH": str(tmp_path / "shared")}
    status, report = cudafix_json("--yes", "--", *command, variables=variables)
    assert [(fix["id"], fix["kept"]) for fix in report["applied"]] == [("use-own-packages", kept)]
    assert (status == 0) is kept
    assert fingerprint(tmp_path / "shared") == before
