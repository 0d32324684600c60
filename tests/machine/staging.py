"""Environments, toolkits and programs made of a few small files."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

BASE_PYTHON = Path(sys.executable).resolve()
LIBRARY = Path(sysconfig.get_path("stdlib")).name
needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


def write(path, content="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)
    return path


def script(path, body):
    return write(path, f"#!/bin/sh\n{body}\n", 0o755)


def hung(path):
    return script(path, f"exec {shutil.which('sleep')} 600")


def venv(prefix, settings=""):
    write(prefix / "pyvenv.cfg", f"home = {BASE_PYTHON.parent}\n{settings}")
    write(prefix / "bin/activate")
    (prefix / "bin/python").symlink_to(BASE_PYTHON)
    site(prefix).mkdir(parents=True)
    return prefix


def conda_environment(prefix):
    """Its interpreter answers as one whose own prefix this is."""
    (prefix / "conda-meta").mkdir(parents=True)
    site(prefix).mkdir(parents=True)
    answer = {
        "python": str(prefix / "bin/python"),
        "version": "3.11.9",
        "base_prefix": str(prefix),
        "stdlib": str(site(prefix).parent),
        "sites": [str(site(prefix))],
        "user_site": str(prefix.parent / "user-site"),
    }
    script(prefix / "bin/python", f'echo "{answer}"')
    return prefix


def site(prefix):
    return prefix / "lib" / LIBRARY / "site-packages"


def install(folder, name, version, *, requires=(), files=(), installer="pip", tag="linux_x86_64"):
    metadata = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    write(metadata / "METADATA", "\n".join(["Metadata-Version: 2.1", *fields, "", "Version: 9"]))
    write(metadata / "INSTALLER", installer + "\n")
    write(metadata / "WHEEL", f"Tag: cp311-cp311-{tag}\n")
    write(metadata / "RECORD", "".join(f"{file},sha256=x,1\n" for file in files))
    return metadata


def torch(folder, version="2.5.1+cu124", cuda="'12.4'", hip="None"):
    install(folder, "torch", version.partition("+")[0])
    write(folder / "torch/__init__.py", "import os; os.abort()")
    stated = f"__version__ = '{version}'\ncuda: Optional[str] = {cuda}\nhip = {hip}\n"
    write(folder / "torch/version.py", stated)
    return folder / "torch"


def toolkit(root, version="12.4", headers=None, include="include"):
    major, minor = map(int, (headers or version).split("."))
    script(root / "bin/nvcc", f"echo 'Cuda compilation tools, release {version}, V{version}.99'")
    number = major * 1000 + minor * 10
    write(root / include / "cuda_runtime_api.h", f"#define CUDART_VERSION  {number}\n")
    write(root / include / "cuda_runtime.h")
    return root


def shared_library(path, *needs):
    """A real ELF file that asks for these sonames."""
    path.parent.mkdir(parents=True, exist_ok=True)
    link = [
        "gcc",
        "-shared",
        "-nostdlib",
        "-Wl,--no-as-needed",
        "-x",
        "c",
        "/dev/null",
        "-x",
        "none",
    ]
    stand_ins = [path.with_name(f"stand-in-{index}") for index in range(len(needs))]
    for soname, stand_in in zip(needs, stand_ins, strict=True):
        subprocess.run([*link, f"-Wl,-soname,{soname}", "-o", stand_in], check=True)
    subprocess.run([*link, *stand_ins, "-o", path], check=True)
    for stand_in in stand_ins:
        stand_in.unlink()
    return path
