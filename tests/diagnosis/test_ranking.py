"""Which of several alarming lines is the root cause."""

import pytest

from cudafix.core.model.finding import Role

OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
TIMEOUT = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE)"
LAUNCHER = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\ntrain.py FAILED"
OLD_DRIVER = (
    "UserWarning: CUDA initialization: The NVIDIA driver on your system is too old "
    "(found version 11080)."
)
BUILD_SUMMARY = (
    "ninja: build stopped: subcommand failed.\n"
    "RuntimeError: Error compiling objects for extension\n"
    "ERROR: Failed building wheel for fast_ops"
)


def causes(diagnosis):
    return [finding.cause for finding in diagnosis.open_findings]


def test_summaries_are_consequences_of_the_compilers_error(judge):
    log = f"running build_ext\nk.cu:3:10: fatal error: cusparse.h: No such file\n{BUILD_SUMMARY}"
    (finding,) = judge(log).findings
    assert finding.details == {"package": "fast-ops", "header": "cusparse.h"}
    assert [(each.line, each.role) for each in finding.evidence] == [
        (2, Role.ROOT),
        (3, Role.CONSEQUENCE),
        (4, Role.CONSEQUENCE),
        (5, Role.CONSEQUENCE),
    ]


def test_eight_ranks_with_one_error_are_one_finding(judge):
    lines = [f"[rank{rank}]: {OUT_OF_MEMORY}" for rank in (5, 0, 1, 2, 3, 4, 6, 7)]
    (finding,) = judge("\n".join([*lines, LAUNCHER])).findings
    assert (finding.cause, finding.repeats) == ("gpu-out-of-memory", 8)
    assert "8 ranks report it, rank 5 first." in finding.explanation


def test_a_timeout_gives_way_to_the_rank_that_failed_first(judge):
    diagnosis = judge(f"[rank2]: KeyError: 'labels'\n[rank0]: {TIMEOUT}\n{LAUNCHER}")
    assert causes(diagnosis) == ["unrecognized"]
    assert diagnosis.findings[0].evidence[0].text == "[rank2]: KeyError: 'labels'"


def test_a_timeout_with_no_earlier_error_is_the_cause(judge):
    assert causes(judge(f"[rank0]: {TIMEOUT}\n{LAUNCHER}")) == ["collective-timeout"]


def test_the_launcher_says_which_plain_error_came_first(judge):
    log = (
        "[rank0]: ValueError: empty batch\n[rank3]: KeyError: 'labels'\n"
        f"{LAUNCHER}\nRoot Cause (first observed failure):\n[0]:\n  rank      : 3 (local_rank: 3)"
    )
    assert judge(log).findings[0].evidence[0].line == 2


def test_several_logs_are_one_failure(judge):
    (finding,) = judge(f"{TIMEOUT}\n{LAUNCHER}", f"starting\n{OUT_OF_MEMORY}").findings
    assert finding.cause == "gpu-out-of-memory"
    assert (finding.evidence[0].log, finding.evidence[0].line) == (1, 2)
    assert {each.log for each in finding.evidence[1:]} == {0}


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("AssertionError: training needs a GPU", ["driver-too-old"]),
        ("RuntimeError: No CUDA GPUs are available", ["driver-too-old", "gpu-hidden"]),
        (LAUNCHER, ["driver-too-old"]),
        ("KeyError: 'labels'", ["unrecognized", "driver-too-old"]),
        (BUILD_SUMMARY, ["cause-not-in-log", "driver-too-old"]),
    ],
)
def test_a_warning_leads_only_where_it_explains_the_failure(judge, ending, expected):
    assert causes(judge(f"start\n{OLD_DRIVER}\n{ending}")) == expected


def test_source_quoted_in_a_traceback_is_not_the_error(judge):
    log = (
        '    238 if not hasattr(torch._C, "_cuda_getDeviceCount"):\n'
        '    239     raise AssertionError("Torch not compiled with CUDA enabled")\n'
        "--> 247 torch._C._cuda_init()\n"
        "RuntimeError: Found no NVIDIA driver on your system."
    )
    assert causes(judge(log)) == ["driver-missing"]


def test_quoted_source_counts_when_the_traceback_is_cut_off_there(judge):
    log = 'File "build.py", line 3, in _build\n  raise RuntimeError("Failed to find C compiler.'
    assert causes(judge(log)) == ["host-compiler-missing"]


def test_a_handled_exception_is_not_the_likeliest_error(judge):
    log = (
        "KeyError: 'cached'\n\nDuring handling of the above exception, another exception occurred:"
        "\n\nValueError: no such model"
    )
    assert judge(log).findings[0].title == "ValueError: no such model"


def test_an_unreachable_index_explains_a_missing_release(judge):
    log = (
        "WARNING: Retrying (Retry(total=0)) after connection broken by 'ProxyError()': /simple/a/\n"
        "ERROR: No matching distribution found for torch"
    )
    assert causes(judge(log))[0] == "download-failed"


@pytest.mark.parametrize(
    ("log", "advice"),
    [
        (BUILD_SUMMARY, "MAX_JOBS=1"),
        (LAUNCHER, "--tee"),
        ("RuntimeError: NCCL error: unhandled cuda error", "NCCL_DEBUG=INFO"),
        ("Segmentation fault (core dumped)", "PYTHONFAULTHANDLER=1"),
        ('Traceback (most recent call last):\n  File "a.py", line 1, in <module>', "last line"),
    ],
)
def test_a_hidden_cause_comes_with_the_way_to_capture_it(judge, log, advice):
    (finding,) = judge(log).findings
    assert finding.cause == "cause-not-in-log"
    assert advice in finding.next_action


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        ("nvcc fatal : Unsupported gpu architecture 'compute_89'", "toolkit-too-old"),
        ("RuntimeError: Error building extension 'adam'", "cause-not-in-log"),
        ("", "jit-cache-stale"),
    ],
)
def test_a_half_made_cache_is_the_cause_only_if_no_build_failed(judge, build, cause):
    waiting = "Loading extension module adam...\n" * 7
    missing = "ImportError: /cache/torch_extensions/adam/adam.so: cannot open shared object file"
    assert causes(judge(f"{build}\n{waiting}{missing}")) == [cause]


def test_the_evidence_shows_the_error_and_then_the_users_own_frame(judge):
    (finding,) = judge(
        'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    step()\n'
        '  File "/env/site-packages/torch/nn/linear.py", line 1, in forward\n    f(x)\n'
        "RuntimeError: CUDA out of memory."
    ).findings
    assert [each.line for each in finding.evidence] == [6, 2]
