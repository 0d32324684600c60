"""Whether a run failed at all: healthy runs alarm, and failed ones can exit with 0."""

import pytest

from cudafix.core.model.finding import Role

TRAINING = "\n".join(f"step {step} loss: 1.{step}" for step in range(12))
BUILD_FAILURE = (
    "k.cu:1:10: fatal error: nv/target: No such file\nERROR: Failed building wheel for ops"
)
NO_BINARY = "Could not find the bitsandbytes CUDA binary at '/env/libbitsandbytes_cuda130.so'"


def states(diagnosis):
    return [(finding.cause, finding.resolved) for finding in diagnosis.findings]


def test_a_wheel_that_was_built_does_not_excuse_one_that_was_not(judge):
    log = (
        "error: can't find Rust compiler\nERROR: Failed building wheel for tokenizers\n"
        "Successfully built parrot\nFailed to build tokenizers"
    )
    assert judge(log).open_findings[0].cause == "build-tool-missing"


def test_alarming_lines_of_a_healthy_run_are_marked_harmless(judge):
    log = (
        "E cuda_dnn.cc:9261] Unable to register cuDNN factory: already registered\n"
        "W loader.cc:64] Could not load dynamic library 'libcupti.so.12'\n"
        f"ValueError: skipping a corrupt sample\n{TRAINING}"
    )
    diagnosis = judge(log)
    assert diagnosis.findings == ()
    assert [(each.line, each.role) for each in diagnosis.harmless] == [
        (line, Role.HARMLESS) for line in (1, 2, 3)
    ]


def test_a_build_that_succeeds_further_down_is_resolved(judge):
    diagnosis = judge(f"{BUILD_FAILURE}\nSuccessfully installed ops-1.0")
    assert states(diagnosis) == [("cuda-headers-missing", True)]


def test_installing_another_package_resolves_nothing(judge):
    diagnosis = judge(f"{BUILD_FAILURE}\nSuccessfully installed ninja-1.11\nrebuilding ops")
    assert states(diagnosis) == [("cuda-headers-missing", False)]


def test_an_open_failure_comes_before_a_resolved_one(judge):
    log = f"{BUILD_FAILURE}\nSuccessfully installed ops-1.0\nRuntimeError: CUDA out of memory."
    assert states(judge(log)) == [("gpu-out-of-memory", False), ("cuda-headers-missing", True)]


def test_other_ranks_running_on_for_a_moment_resolve_nothing(judge):
    log = f"[rank1]: RuntimeError: CUDA out of memory.\n{TRAINING}\nChildFailedError:"
    assert states(judge(log)) == [("gpu-out-of-memory", False)]


def test_an_error_that_the_run_got_past_does_not_hide_the_one_that_ended_it(judge):
    log = f"RuntimeError: CUDA out of memory.\n{TRAINING}\nKeyError: 'labels'"
    assert states(judge(log, status=1)) == [("unrecognized", False), ("gpu-out-of-memory", True)]


@pytest.mark.parametrize("status", [None, 0])
def test_a_silent_fall_back_to_the_cpu_stays_open(judge, status):
    assert states(judge(f"{NO_BINARY}\n{TRAINING}", status=status)) == [
        ("bnb-binary-missing", False)
    ]


def test_the_reason_for_a_fall_back_leads(judge):
    log = (
        "bitsandbytes library load error: libcudart.so.12: cannot open shared object file\n"
        f"{TRAINING}"
    )
    assert states(judge(log, status=0))[0] == ("cuda-library-missing", False)


def test_an_error_in_a_command_that_passed_is_resolved(judge):
    log = "ImportError: libcudnn.so.9: cannot open shared object file\nusing the slow path"
    assert states(judge(log, status=0)) == [("cuda-library-missing", True)]


@pytest.mark.parametrize(
    ("log", "status", "cause"),
    [
        ("", 1, "cause-not-in-log"),
        ("loading", -11, "cause-not-in-log"),
        ("loading", -9, "host-out-of-memory"),
        (f"{BUILD_FAILURE}\nSuccessfully installed ops-1.0", 3, "cause-not-in-log"),
        ("UserWarning: Failed to load image Python extension: no libpng", 1, "cause-not-in-log"),
    ],
)
def test_a_command_that_failed_always_has_an_open_finding(judge, log, status, cause):
    assert judge(log, status=status).open_findings[0].cause == cause


@pytest.mark.parametrize("status", [None, 0])
@pytest.mark.parametrize(
    "line",
    [
        "UserWarning: CUDA initialization: CUDA unknown error - this may be due to the environment",
        "ggml_cuda_init: failed to initialize CUDA: unknown error",
    ],
)
def test_a_run_that_went_on_without_its_gpu_has_failed(judge, line, status):
    assert states(judge(f"{line}\n{TRAINING}", status=status)) == [("driver-not-ready", False)]


def test_an_install_needs_no_gpu(judge):
    log = "UserWarning: CUDA initialization: CUDA unknown error\nSuccessfully installed ops-1.0"
    assert judge(log, status=0).findings == ()


def test_a_retried_download_does_not_explain_a_failed_build(judge):
    retry = "WARNING: Retrying after connection broken by 'ProxyError()': /simple/ops/"
    assert states(judge(retry)) == [("download-failed", False)]
    assert judge(f"{retry}\n{'.' * 300}\nk.cu(3): error: bad").findings[0].cause == "unrecognized"


def traceback(first_frame="<module>", file="train.py"):
    return (
        f'Traceback (most recent call last):\n  File "{file}", line 9, in {first_frame}\n'
        "    main()\ntorch.OutOfMemoryError: CUDA out of memory."
    )


@pytest.mark.parametrize("status", [None, 0])
@pytest.mark.parametrize("after", ["", "Training finished.", TRAINING * 10])
@pytest.mark.parametrize(
    ("crash", "cause"),
    [
        (traceback(), "gpu-out-of-memory"),
        (traceback("_run_module_as_main", "<frozen runpy>"), "gpu-out-of-memory"),
        ("job.sh: line 4: 8121 Killed python train.py", "host-out-of-memory"),
        ("job.sh: Zeile 4: 8121 Getötet python train.py", "host-out-of-memory"),
        ("Убито", "host-out-of-memory"),
        ("Segmentation fault (core dumped)", "cause-not-in-log"),
        ("=>> PBS: job killed: walltime 3620 exceeded limit 3600", "job-stopped"),
        ("TERM_RUNLIMIT: job killed after reaching LSF run time limit.", "job-stopped"),
        ("ERROR: No matching distribution found for torch", "no-matching-wheel"),
    ],
)
def test_nothing_that_follows_a_crash_erases_it(judge, crash, cause, after, status):
    assert states(judge(f"{TRAINING}\n{crash}\n{after}", status=status)) == [(cause, False)]


def test_the_first_error_of_a_chain_stays_open_under_status_0(judge):
    log = (
        f"{traceback('step')}\n\nThe above exception was the direct cause of the following:\n\n"
        'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nKeyError: 1'
    )
    assert states(judge(log, status=0)) == [("gpu-out-of-memory", False)]


@pytest.mark.parametrize(
    "log",
    [
        traceback("train_step"),
        traceback(file="/env/site-packages/ops/__init__.py"),
        f"Skipping this batch:\n{traceback()}",
        f"{traceback()}\nRestarting from the last checkpoint",
        "Killed 3 idle workers",
        "Test error: 3.2%",
    ],
)
@pytest.mark.parametrize("status", [None, 0])
def test_what_a_run_caught_or_measured_is_no_crash(judge, log, status):
    assert not judge(f"{log}\n{TRAINING}\nTest error: 3.2%", status=status).open_findings
