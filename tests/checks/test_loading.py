"""Each finding is made on a stack that the real loader also refuses, or accepts."""

import shutil

import pytest
from lab.libraries import build_library
from lab.small_stack import MODULE_SUFFIX, TORCH_SYMBOL, older_library

from cudafix.core.diagnosis.checks.machine import check_machine
from cudafix.core.machine.libraries.survey import LibrarySurvey

OTHER_TORCH_SYMBOL = "_ZNK3c106Device3strB5cxx11Ev"


def findings(stack):
    return check_machine(stack.snapshot())


def only_finding(stack):
    (finding,) = findings(stack)
    return finding


def load(path):
    return f"import torch; ctypes.CDLL({str(path)!r})"


def test_a_sound_stack_has_no_finding(stack):
    stack.add_extension("fused", f"fused{MODULE_SUFFIX}", calls=[TORCH_SYMBOL])
    assert stack.error() == ""
    assert findings(stack) == ()


def test_an_older_copy_on_the_path_is_named(stack, tmp_path):
    old = older_library(tmp_path / "cuda/libnvJitLink.so.12")
    stack.variables["LD_LIBRARY_PATH"] = f"/nonexistent:{old.parent}"
    assert "undefined symbol: __nvJitLinkComplete_12_4" in stack.error()
    finding = only_finding(stack)
    assert finding.cause == "cuda-library-shadowed"
    assert (finding.details["library"], finding.details["path"]) == (old.name, str(old.parent))

    resolutions = {each.name: each for each in LibrarySurvey(stack.snapshot()).resolutions()}
    winner, (loser,) = resolutions[old.name].winner, resolutions[old.name].losers
    assert (winner.path, winner.route) == (old, "LD_LIBRARY_PATH")
    assert (loser.path, loser.route) == (stack.library(old.name), "RUNPATH")


@pytest.mark.parametrize(
    ("torch", "library"), [("2.6.0", "libnvJitLink.so.12"), ("2.5.1", "libcusparse.so.12")]
)
def test_a_copy_that_loses_to_preloading_or_rpath_is_harmless(stack, tmp_path, torch, library):
    stack.set_torch_version(torch)
    stack.variables["LD_LIBRARY_PATH"] = str(older_library(tmp_path / "cuda" / library).parent)
    assert stack.error() == ""
    assert findings(stack) == ()


def test_a_preloaded_copy_beats_rpath(stack, tmp_path):
    stack.variables["LD_PRELOAD"] = str(older_library(tmp_path / "libcusparse.so.12"))
    shutil.move(stack.library("libcusparse.so.12"), tmp_path / "unused")
    assert "cusparseCreate" in stack.error()
    assert only_finding(stack).details["variable"] == "LD_PRELOAD"


def test_a_gutted_wheel_is_one_finding(stack):
    stack.library("libnccl.so.2").unlink()
    assert "libnccl.so.2: cannot open" in stack.error()
    finding = only_finding(stack)
    assert (finding.cause, finding.details) == ("cuda-library-missing", {"library": "libnccl.so.2"})
    assert "nvidia-nccl-cu12" in finding.title


def test_a_gutted_wheel_whose_library_is_found_elsewhere_is_no_fault(stack, tmp_path):
    shutil.move(stack.library("libnccl.so.2"), tmp_path)
    stack.variables["LD_LIBRARY_PATH"] = str(tmp_path)
    assert stack.error() == ""
    assert findings(stack) == ()


def test_a_part_of_cudnn_that_is_opened_later_counts(stack):
    stack.library("libcudnn_ops.so.9").unlink()
    assert only_finding(stack).details["library"] == "libcudnn_ops.so.9"


def test_an_older_cudnn_that_loads_is_still_a_fault(stack, tmp_path):
    older = build_library(tmp_path / "cuda/libcudnn_ops.so.9.0.0")
    older.with_name("libcudnn_ops.so.9").symlink_to(older)
    stack.variables["LD_LIBRARY_PATH"] = str(older.parent)
    details = only_finding(stack).details
    assert (details["found"], details["needed"]) == ("9.0", "9.1")


def test_a_wheel_overwritten_by_another_names_both(stack):
    file = build_library(stack.library("libnccl.so.2"), defines=[f"old{n}" for n in range(60)])
    stack.record("nvidia-nccl-cu11", "2.14.3", [file])
    assert "undefined symbol: ncclCommResume" in stack.error()
    finding = only_finding(stack)
    assert finding.cause == "cuda-library-shadowed"
    assert finding.title.startswith("nvidia-nccl-cu11 has overwritten")


def test_a_download_cut_short_is_found(stack):
    stack.library("libcusparse.so.12").write_bytes(b"")
    assert "file too short" in stack.error()
    assert only_finding(stack).details["library"] == "libcusparse.so.12"


@pytest.mark.parametrize(
    ("package", "file", "cause"),
    [
        ("fused", f"fused_cuda{MODULE_SUFFIX}", "extension-abi-mismatch"),
        ("fused", "fused/ops/kernels.so", "extension-abi-mismatch"),
        ("torchvision", "torchvision/_C.so", "companion-mismatch"),
    ],
)
def test_symbols_that_this_torch_lacks(stack, package, file, cause):
    module = stack.add_extension(package, file, version="0.20.1", calls=[OTHER_TORCH_SYMBOL])
    assert OTHER_TORCH_SYMBOL in stack.error(load(module))
    finding = only_finding(stack)
    assert finding.cause == cause
    assert (finding.details["package"], finding.details["symbol"]) == (package, OTHER_TORCH_SYMBOL)


def test_an_extension_for_another_cuda_was_built_for_another_torch(stack, tmp_path):
    runtime = build_library(tmp_path / "libcudart.so.11.0")
    stack.add_extension("fused", f"fused{MODULE_SUFFIX}", links=[runtime])
    assert only_finding(stack).cause == "extension-abi-mismatch"


def test_symbols_are_checked_where_only_the_driver_is_missing(stack, tmp_path):
    driver = build_library(tmp_path / "libcuda.so.1")
    stack.add_extension("engine", "engine/_C.so", links=[driver], calls=[OTHER_TORCH_SYMBOL])
    assert only_finding(stack).cause == "extension-abi-mismatch"


def test_optional_and_alternative_files_are_no_fault(stack, tmp_path):
    ffmpeg = build_library(tmp_path / "libavutil.so.56")
    driver = build_library(tmp_path / "libcuda.so.1")
    stack.add_extension("codec", "codec/core4.so", links=[ffmpeg], calls=[OTHER_TORCH_SYMBOL])
    stack.add_extension("engine", "engine/_C.so", links=[driver], calls=["cuInit"])
    stack.add_extension("addon", "addon/libaddon_torch24-cuda.so", calls=[OTHER_TORCH_SYMBOL])
    stack.add_extension("leftover", "old.cpython-37m-x86_64.so", calls=[OTHER_TORCH_SYMBOL])
    fitting = stack.add_extension("kernels", "kernels/new_abi.so", calls=[TORCH_SYMBOL])
    other = stack.add_extension("kernels", "kernels/old_abi.so", calls=[OTHER_TORCH_SYMBOL])
    stack.record("kernels", "1.0", [other, fitting], ["torch"])
    assert findings(stack) == ()


@pytest.mark.parametrize(
    ("runtime", "version", "cause"),
    [
        ("libstdc++.so.6", "GLIBCXX_3.4.99", "libstdcxx-too-old"),
        ("libm.so.6", "GLIBC_2.99", "glibc-too-old"),
    ],
)
def test_a_runtime_that_is_too_old(stack, tmp_path, runtime, version, cause):
    newer = build_library(tmp_path / runtime, defines=["novelty"], version=version)
    module = stack.add_extension("fused", "fused/_C.so", links=[newer], calls=["novelty"])
    assert f"`{version}' not found" in stack.error(load(module))
    finding = only_finding(stack)
    assert (finding.cause, finding.details["needed"]) == (cause, version)


def test_only_the_binary_that_bitsandbytes_picks_must_load(stack, tmp_path):
    folder = stack.site / "bitsandbytes"
    old_runtime = build_library(tmp_path / "libcudart.so.11.0")
    build_library(folder / "libbitsandbytes_cuda118.so", links=[old_runtime])
    build_library(folder / "libbitsandbytes_cuda124.so", links=[stack.library("libcudart.so.12")])
    (folder / "__init__.py").touch()
    stack.record("bitsandbytes", "0.45.5", [], ["torch"])
    assert findings(stack) == ()

    cublas = build_library(tmp_path / "libcublasLt.so.12")
    build_library(folder / "libbitsandbytes_cuda124.so", links=[cublas])
    assert only_finding(stack).details["library"] == cublas.name

    (folder / "libbitsandbytes_cuda124.so").unlink()
    assert only_finding(stack).cause == "bnb-binary-missing"


def test_a_package_installed_without_its_compiled_part(stack):
    stack.record("causal-conv1d", "1.5.2", [], ["torch"])
    finding = only_finding(stack)
    assert finding.cause == "extension-not-built"
    assert finding.details["module"] == "causal_conv1d_cuda"

    stack.add_extension("causal-conv1d", f"causal_conv1d_cuda{MODULE_SUFFIX}", version="1.5.2")
    assert findings(stack) == ()


@pytest.mark.parametrize(
    ("numpy", "imports", "causes"),
    [
        ("2.1.0", b"numpy.core._multiarray_umath", ["numpy-abi-mismatch"]),
        ("2.1.0", b"numpy._core._multiarray_umath\0numpy.core._multiarray_umath", []),
        ("1.26.4", b"numpy.core._multiarray_umath", []),
    ],
)
@pytest.mark.parametrize("code_size", [0, 40 << 20])
def test_a_module_compiled_against_numpy_1(stack, numpy, imports, causes, code_size):
    module = stack.site / f"moving{MODULE_SUFFIX}"
    with module.open("wb") as file:
        file.seek(code_size)
        file.write(imports + b"\0module compiled against ABI version 0x%x")
    stack.record("moving", "1.0", [module], ["numpy>=1.20"])
    stack.record("numpy", numpy, [])
    assert [finding.cause for finding in findings(stack)] == causes


def test_a_rust_module_that_chooses_its_numpy_at_run_time_is_sound(stack):
    module = stack.site / "tokenizers.abi3.so"
    module.write_bytes(b"numpy.corenumpy._core\0module compiled against ABI version 0x\xc3")
    stack.record("tokenizers", "0.23.0", [module], ["numpy ; extra == 'testing'"])
    stack.record("numpy", "2.3.5", [])
    assert findings(stack) == ()


def test_a_faulty_check_is_reported_and_the_others_still_run(stack, monkeypatch):
    monkeypatch.setattr("cudafix.core.diagnosis.checks.machine.violations", lambda snapshot: 1 / 0)
    stack.record("causal-conv1d", "1.5.2", [], ["torch"])
    assert [each.cause for each in findings(stack)] == ["unrecognized", "extension-not-built"]


def test_a_lost_global_deps_is_a_fault_only_where_torch_installed_one(stack):
    library = "torch/lib/libtorch_global_deps.so"
    (stack.site / library).unlink()
    (record,) = (folder / "RECORD" for folder in stack.site.glob("torch-*.dist-info"))
    record.unlink()
    record.write_text("torch/__init__.py,,\n")
    assert findings(stack) == ()
    record.write_text(f"{library},,\n")
    assert "libtorch_global_deps.so: cannot open" in stack.error()
    assert only_finding(stack).details["package"] == "torch"
