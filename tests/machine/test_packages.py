import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from machine.staging import install, needs_gcc, shared_library, torch, write
from packaging.version import Version

from cudafix.core.machine.extensions import find_extensions
from cudafix.core.machine.torch_build import read_bitsandbytes_binaries, read_companions, read_torch
from cudafix.core.model.fact import Absent, Unknown
from cudafix.core.model.snapshot import Target
from cudafix.core.packages.installed import read_conda_packages, read_packages


def target_of(*sites, more=()):
    return Target(sites[0] / "python", sites[0], site_packages=sites, import_path=(*sites, *more))


def packages_in(*sites, more=()):
    return read_packages(target_of(*sites, more=more), read_conda_packages(sites[0]))


def torch_in(folder):
    return read_torch(target_of(folder), packages_in(folder))


def test_a_wheels_record_is_read_up_to_its_description(tmp_path):
    install(tmp_path, "Flash_Attn", "2.8.3", requires=["torch", "einops; extra == 'x'"])
    package = packages_in(tmp_path)["flash-attn"]
    assert (package.version, package.installer, package.problem) == (Version("2.8.3"), "pip", "")
    assert package.requires == ("torch", "einops; extra == 'x'")


def test_the_first_site_wins(tmp_path):
    install(tmp_path / "user", "numpy", "2.0")
    install(tmp_path / "system", "numpy", "1.26")
    assert packages_in(tmp_path / "user", tmp_path / "system")["numpy"].version == Version("2.0")


def test_eggs_and_checkouts(tmp_path):
    site, checkout = tmp_path / "site", tmp_path / "apex"
    write(site / "old-1.0-py3.8.egg-info", "Name: old\nVersion: 1.0\n")
    write(site / "zip-2-py3.8.egg/EGG-INFO/PKG-INFO", "Name: zip\r\nVersion: 2\r\n")
    write(checkout / "apex.egg-info/PKG-INFO", "Name: apex\nVersion: 0.1\n")
    write(checkout / "apex.egg-info/requires.txt", "torch>=2\n\n[dev]\npytest\n")
    found = packages_in(site, more=(site / "zip-2-py3.8.egg", checkout))
    assert {name: str(each.version) for name, each in found.items()} == {
        "old": "1.0",
        "zip": "2",
        "apex": "0.1",
    }
    apex = found["apex"]
    assert (apex.editable, apex.source, apex.requires) == (True, str(checkout), ("torch>=2",))


@pytest.mark.parametrize(
    "record, source, editable",
    [
        ({"url": "file:///my%20src", "dir_info": {"editable": True}}, "/my src", True),
        (
            {"url": "https://h/r", "vcs_info": {"vcs": "git", "commit_id": "ab"}},
            "git+https://h/r@ab",
            False,
        ),
        ({"url": 7}, "", False),
        (["url"], "", False),
    ],
)
def test_where_a_package_came_from(record, source, editable, tmp_path):
    write(install(tmp_path, "ext", "1") / "direct_url.json", json.dumps(record))
    package = packages_in(tmp_path)["ext"]
    assert (package.source, package.editable) == (source, editable)


def test_conda_owns_what_it_recorded_unless_pip_replaced_it(tmp_path):
    for record in ("pytorch-2.1.0-cuda_0", "numpy-1.26.4-py_0", "scipy-1.9-py_0"):
        write(tmp_path / f"conda-meta/{record}.json")
    write(tmp_path / "torch-2.1.0-py3.11.egg-info/PKG-INFO", "Name: torch\nVersion: 2.1.0\n")
    install(tmp_path, "numpy", "1.26.4", installer="pip")
    built = install(tmp_path, "scipy", "1.9", installer="conda")
    write(built / "direct_url.json", '{"url": "file:///build/machine/work"}')
    owners = {name: (each.installer, each.source) for name, each in packages_in(tmp_path).items()}
    assert owners == {"torch": ("conda", ""), "numpy": ("pip", ""), "scipy": ("conda", "")}


@pytest.mark.parametrize("damage", ["empty", "binary", "folder", "pipe", "loop", "option"])
def test_a_corrupt_record_is_a_fact(damage, tmp_path):
    metadata = install(tmp_path, "broken", "1.5") / "METADATA"
    metadata.unlink()
    {
        "empty": lambda: None,
        "binary": lambda: write(metadata, bytes(range(256))),
        "folder": metadata.mkdir,
        "pipe": lambda: os.mkfifo(metadata),
        "loop": lambda: metadata.symlink_to(metadata),
        "option": lambda: write(metadata, "Name: --index-url=evil\nVersion: 1\n"),
    }[damage]()
    (package,) = packages_in(tmp_path).values()
    assert (package.name, package.version) == ("broken", Version("1.5"))
    assert "broken-1.5.dist-info" in package.problem


def test_what_an_interrupted_upgrade_leaves(tmp_path):
    os.utime(install(tmp_path, "torch", "2.9.0"), (1, 1))
    install(tmp_path, "torch", "2.5.1")
    install(tmp_path, "~umpy", "1.0")
    (package,) = packages_in(tmp_path).values()
    assert package.version == Version("2.5.1")
    assert "both present" in package.problem


@given(st.binary(max_size=60), st.sampled_from(["METADATA", "direct_url.json", "INSTALLER"]))
def test_no_bytes_lose_a_package(tmp_path_factory, content, name):
    site = tmp_path_factory.mktemp("site")
    write(install(site, "ext", "1") / name, content)
    assert list(packages_in(site)) == ["ext"]


@pytest.mark.parametrize(
    "version, cuda, hip, variant",
    [
        ("2.5.1+cu124", "'12.4'", "None", "cu124"),
        ("2.1.0", "'11.8'", "None", "cu118"),
        ("2.3.0a0+6ddf5cf85e.nv24.04", "'12.4'", "None", "cu124"),
        ("2.13.0+cpu", "None", "None", "cpu"),
        ("2.1.0.post100", "None", "None", "cpu"),
        ("2.5.1", "None", "'6.2.41133'", "rocm6.2"),
    ],
)
def test_torchs_build_is_read_though_it_cannot_be_imported(version, cuda, hip, variant, tmp_path):
    torch(tmp_path, version, cuda, hip)
    found = torch_in(tmp_path)
    assert (str(found.version), found.variant) == (version.partition("+")[0], variant)
    assert isinstance(found.cuda, Absent) == (cuda == "None")


def test_architectures_come_from_the_header_or_else_the_library(tmp_path):
    folder = torch(tmp_path)
    assert isinstance(torch_in(tmp_path).archs, Unknown)
    write(folder / "lib/libtorch_python.so", b"\0sm_\0x\0sm_70 sm_90a compute_90\0")
    assert (torch_in(tmp_path).archs, torch_in(tmp_path).ptx) == ((70, 90), (90,))
    flags = "-gencode;arch=compute_80,code=sm_80;-gencode;arch=compute_120,code=compute_120"
    write(folder / "include/ATen/cuda/CUDAConfig.h", flags)
    assert (torch_in(tmp_path).archs, torch_in(tmp_path).ptx) == ((80,), (120,))


def test_a_gutted_torch_differs_from_an_absent_one(tmp_path):
    assert isinstance(torch_in(tmp_path), Absent)
    (torch(tmp_path) / "version.py").unlink()
    assert isinstance(torch_in(tmp_path), Unknown)


def test_companions_and_bitsandbytes_state_their_own_builds(tmp_path):
    install(tmp_path, "torchvision", "0.20.1")
    install(tmp_path, "torchaudio", "2.5.1")
    write(tmp_path / "torchvision/version.py", "__version__ = '0.20.1+cu124'")
    for name in ("__init__.py", "cpu.so", "cuda128.so", "cuda118_nocublaslt.so"):
        write(tmp_path / "bitsandbytes" / (name if "init" in name else f"libbitsandbytes_{name}"))
    target, packages = target_of(tmp_path), packages_in(tmp_path)
    vision, audio = read_companions(target, packages)
    assert vision.variant == "cu124" and isinstance(audio.variant, Unknown)
    assert read_bitsandbytes_binaries(target, packages) == (Version("11.8"), Version("12.8"))


@needs_gcc
def test_extensions_are_the_modules_that_link_to_torch_or_cuda(tmp_path):
    site, checkout = tmp_path / "site", tmp_path / "checkout"
    links = {
        "scan_cuda.cpython-311-x86_64-linux-gnu.so": ("libc10.so", "libcudart.so.12"),
        "ext/ops/_C.so": ("libcudart-1a2b3c4d.so.13",),
        "ext/plain.so": ("libm.so.6",),
        "ext/libext_cuda118.so": ("libcudart.so.11.0",),
    }
    for name, needs in links.items():
        shared_library(site / name, *needs)
    install(site, "ext", "1", files=[*links, "ext/deleted.so"])
    shared_library(site / "copied.so", "libtorch_cpu.so")
    shared_library(checkout / "src/mine/_C.so", "libtorch.so", "libcusparse.so.12")
    editable = {"url": checkout.as_uri(), "dir_info": {"editable": True}}
    write(install(site, "mine", "1") / "direct_url.json", json.dumps(editable))
    found = find_extensions(target_of(site), packages_in(site))
    assert {(e.module, e.package, e.links_torch, type(e.cuda_major)) for e in found} == {
        ("scan_cuda", "ext", True, int),
        ("ext.ops._C", "ext", False, int),
        ("mine._C", "mine", True, Unknown),
        ("copied", "", True, Absent),
    }
    assert [each.cuda_major for each in found[:2]] == [12, 13]
