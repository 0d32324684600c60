import pytest
from packaging.version import Version

from cudafix.core.model.snapshot import Package, Snapshot, Target
from cudafix.core.packages.files import (
    installed_paths,
    owners_of_file,
    owners_of_module,
    recorded_files,
    top_level_modules,
)
from cudafix.core.packages.installed import packages_in, parse_metadata
from cudafix.core.packages.requirements import dependents, mentioned_by, newly_unmet, unmet


def environment(python="3.11.9", **packages):
    made = {
        name: Package(name, Version(version), requires=tuple(requires))
        for name, (version, *requires) in packages.items()
    }
    return Snapshot(target=Target(None, None, Version(python)), packages=made)


def names(packages):
    return [package.name for package in packages]


@pytest.fixture
def site(tmp_path):
    records = {
        "protobuf": ["google/protobuf/__init__.py", "google/_upb/_message.abi3.so"],
        "google_auth": ["google/auth/__init__.py", "../../../bin/auth"],
        "six": ["six.py", '"odd,name.py"', "__pycache__/six.cpython-311.pyc"],
        "old": None,
    }
    for name, files in records.items():
        folder = tmp_path / f"{name}-1.0.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        if files:
            (folder / "RECORD").write_text("".join(f"{file},sha256=x,7\r\n" for file in files))
    return tmp_path


@pytest.mark.parametrize(
    "module, owners",
    [
        ("google.protobuf.gone", ["protobuf"]),
        ("google", ["google-auth", "protobuf"]),
        ("six.moves", ["six"]),
        ("si", []),
        ("old.part", ["old"]),
    ],
)
def test_a_module_belongs_to_the_nearest_owner(site, module, owners):
    assert names(owners_of_module(packages_in(site), module)) == owners


def test_a_file_is_found_through_a_link_and_without_a_record(site, tmp_path_factory):
    link = tmp_path_factory.mktemp("venv") / "lib64"
    link.symlink_to(site)
    packages = list(packages_in(site))
    assert names(owners_of_file(packages, link / "google/auth/__init__.py")) == ["google-auth"]
    assert names(owners_of_file(packages, site / "old/x.py")) == ["old"]
    assert owners_of_file(packages, site / "x/six.py") == []


def test_records_are_read_as_csv(site):
    packages = {package.name: package for package in packages_in(site)}
    rows = recorded_files(packages["six"].metadata_folder, "name")
    assert list(rows) == [("odd,name.py", 7, "sha256=x")]
    assert site.parents[2] / "bin/auth" in installed_paths(packages["google-auth"])
    assert top_level_modules(packages["six"]) == {"six"}


def test_the_description_states_no_requirements():
    package = parse_metadata(b"Name: A_b\nVersion: 2\nRequires-Dist: c\n\nRequires-Dist: d\n")
    assert (package.name, package.requires) == ("a-b", ("c",))
    assert parse_metadata(b"\xff\0") is None


def test_markers_are_judged_for_the_targets_python():
    packages = {"a": ("1", "b; python_version < '3.9'", "c; extra == 'x'", "not a requirement")}
    assert unmet(environment("3.11.9", **packages)) == []
    assert list(map(str, unmet(environment("3.8.2", **packages)))) == [
        "a 1 requires b, but it is not installed"
    ]


def test_an_extra_counts_once_a_package_asks_for_it():
    snapshot = environment(a=("1", "Kit[Blas_X]"), kit=("1", "b==2; extra == 'blas-x'"), b=("1",))
    assert list(map(str, unmet(snapshot))) == ["kit 1 requires b==2, but b is 1"]
    assert dependents(snapshot, ["b"]) == ["kit", "a"]


def test_a_change_is_blamed_only_for_what_it_breaks():
    snapshot = environment(
        jax=("0.7", "numpy>=2"), old=("1", "numpy<1", "x; extra == 'y'"), numpy=("2.3+mkl",)
    )
    assert [each.asker for each in newly_unmet(snapshot, {"NumPy": Version("1.26")})] == ["jax"]
    assert newly_unmet(snapshot, {"numpy": Version("1.26"), "jax": Version("0.4")}) == []
    assert [each.found for each in newly_unmet(snapshot, {"numpy": None})] == [None]
    assert mentioned_by(snapshot, "x") == ["old"]
