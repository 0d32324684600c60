"""Libraries of the operating system, the executable-stack flag, and compilers at run time."""

import pytest
from lab.builds import commands, saved_variables, toolkit
from lab.libraries import build_library, needs_gcc
from lab.machines import machine, situation
from lab.small_stack import SmallStack

from cudafix.core.changes.tools.main import main as tool
from cudafix.core.frameworks.registry import with_frameworks
from cudafix.core.loader.elf import read_elf
from cudafix.fixes.libraries import executable_stack, runtime_compiler, system_libraries

pytestmark = needs_gcc


@pytest.fixture
def plain(tmp_path):
    return SmallStack.empty(tmp_path / "plain")


def test_one_ffmpeg_is_chosen_of_those_that_the_package_has_a_binary_for(plain, tmp_path):
    if plain.situation("").libraries.finds("libavutil.so.58"):
        pytest.skip("this system has FFmpeg 6")
    binaries = [
        build_library(
            plain.site / f"codec/libcore{n}.so",
            links=[build_library(tmp_path / f"built/lib{name}") for name in needed],
        )
        for n, needed in enumerate([["avutil.so.56"], ["avutil.so.58", "swresample.so.4"]])
    ]
    plain.record("codec", "1.0", binaries)
    given = plain.situation("system-package-missing", library="libavutil.so.60")
    (plan,) = system_libraries.plan(given)
    assert plan.steps[0].argv[4:] == ("ffmpeg 6.* lgpl*",)
    assert "lib/libavcodec.so.60" in plan.steps[1].argv
    assert saved_variables(plan)["LD_LIBRARY_PATH"].startswith(str(plain.prefix))


@pytest.mark.parametrize("library", ["libunheard.so.1", "libGL.so.7", "OpenGL", ""])
def test_a_library_that_the_table_lacks_gets_no_plan(plain, library):
    assert not system_libraries.plan(plain.situation("system-package-missing", library=library))


def test_collected_libraries_load_and_hide_none_of_the_systems(plain, tmp_path):
    lib, origin = tmp_path / "conda/lib", {"rpath": ["$ORIGIN"]}
    helper = build_library(lib / "libhelper.so.2", defines=["help"])
    newer = build_library(lib / "libm.so.6", defines=["only_in_the_newer"])
    same = build_library(lib / "libdl.so.2")
    calls = ["help", "only_in_the_newer"]
    wanted = build_library(
        lib / "libwanted.so.1", links=[helper, newer, same], calls=calls, **origin
    )
    wanted.write_bytes(wanted.read_bytes() + b"\0libopened.so.3\0")
    build_library(lib / "libopened.so.3")
    kept = tmp_path / "kept"
    assert tool(["collect-libraries", str(lib.parent), str(kept), "lib/libwanted.so.1"]) == 0
    assert {path.name for path in (kept / "lib").iterdir()} == {
        "libwanted.so.1",
        "libwanted.so",
        "cfxhelper.so.2",
        "cfxm.so.6",
        "cfxopened.so.3",
    }
    plain.variables["LD_LIBRARY_PATH"] = str(kept / "lib")
    assert plain.error("import math; ctypes.CDLL('libwanted.so.1')") == ""


def test_every_flagged_library_of_the_package_is_copied_without_the_flag(plain):
    flagged = {"defines": ["f"], "options": ["-Wl,-z,execstack"]}
    files = [build_library(plain.site / f"ct2.libs/lib{n}.so.4", **flagged) for n in "ab"]
    plain.record("ct2", "4.4", [*files, build_library(plain.site / "ct2/_ext.so")])
    (plan,) = executable_stack.plan(plain.situation("executable-stack", library="liba.so.4"))
    assert tool(plan.steps[0].argv[2:]) == 0
    copies = sorted(plan.steps[0].folder.rglob("*.so*"))
    assert [read_elf(path).wants_executable_stack for path in copies] == [False, False]
    assert all(read_elf(path).wants_executable_stack for path in files)
    assert plain.error(f"ctypes.CDLL({str(copies[0])!r}).f()") == ""


def compiler_plans(snapshot, **details):
    given = situation("runtime-compiler-missing", with_frameworks(snapshot), **details)
    return runtime_compiler.plan(given)


def test_xla_gets_a_toolkit_of_its_own_cuda_and_keeps_its_other_flags(tmp_path):
    for version in ("12.4", "13.0"):
        for file in ("bin/ptxas", "nvvm/libdevice/libdevice.10.bc"):
            (tmp_path / version / file).parent.mkdir(parents=True)
            (tmp_path / version / file).touch()
    snapshot = machine(
        packages={"tensorflow": "2.18.0"},
        toolkits=tuple(toolkit(v, tmp_path / v) for v in ("13.0", "12.4")),
        variables={"XLA_FLAGS": "--xla_dump_to=x --xla_gpu_cuda_data_dir=/gone"},
    )
    here, download = compiler_plans(snapshot, tool="libdevice")
    flags = f"--xla_dump_to=x --xla_gpu_cuda_data_dir={tmp_path}/12.4"
    assert saved_variables(here)["XLA_FLAGS"] == flags
    assert "nvidia-cuda-nvcc-cu12==12.9.*" in commands(download)


@pytest.mark.parametrize(
    ("triton", "wheel"), [("3.4.0", "nvidia-cuda-nvcc-cu12==12.9.*"), ("3.5.0", "nvcc==13.0.*")]
)
def test_triton_gets_a_ptxas_that_knows_the_gpu_and_that_it_accepts(triton, wheel):
    snapshot = machine(packages={"triton": triton}, gpu=("GB10", 121), nvcc=None)
    (plan,) = compiler_plans(snapshot, package="triton", arch="121")
    assert wheel in commands(plan)
    assert saved_variables(plan)["TRITON_PTXAS_PATH"].endswith("/bin/ptxas")


def test_numba_gets_no_nvvm_that_is_newer_than_the_driver():
    snapshot = machine(packages={"numba": "0.61.0"}, driver=("535.54", "12.2"), nvcc=None)
    (plan,) = compiler_plans(snapshot, package="numba")
    assert "cuda-version=12.2" in commands(plan)
