import pytest

from cudafix.core.diagnosis.diagnose import diagnose
from cudafix.core.model.finding import Finding
from cudafix.core.model.outcome import CommandResult, LogFile
from cudafix.core.model.snapshot import Snapshot
from cudafix.core.session.observation import Observation
from cudafix.core.session.stopped import judge_stopped

TRACEBACK = 'Traceback (most recent call last):\n  File "job.py", line 3, in <module>\n    go()\n'
INTERRUPTED = f"{TRACEBACK}KeyboardInterrupt\n"
FAULT = Finding("companion-mismatch", "torchvision does not fit")


@pytest.mark.parametrize(
    ("printed", "faults", "settings", "causes"),
    [
        (f"epoch 1\n{INTERRUPTED}", (), {}, []),
        (INTERRUPTED, (), {"is_past_failure": True}, []),
        (INTERRUPTED, (), {}, ["cause-not-in-log"]),
        (f"{TRACEBACK}KeyError: 'lr'\n{INTERRUPTED}", (), {}, ["unrecognized"]),
        ("Building wheel for x ...\n", (), {"unfinished": "was installing"}, ["cause-not-in-log"]),
        (f"epoch 1\n{INTERRUPTED}", (FAULT,), {}, ["companion-mismatch"]),
        (f"epoch 1\n{INTERRUPTED}", (FAULT,), {"is_past_failure": True}, []),
    ],
)
def test_only_a_job_that_was_running_well_passes(printed, faults, settings, causes, tmp_path):
    logs = (LogFile("output", tmp_path / "output"),)
    logs[0].path.write_text(printed)
    seen = Observation(Snapshot(), faults, diagnose(logs, None, None, lambda event: None), logs)
    judged = judge_stopped(seen, CommandResult(("job",), -2, 60, timed_out=True), **settings)
    assert [finding.cause for finding in judged.failures] == causes


@pytest.mark.parametrize(("program", "is_tried"), [("import torchvision", True), ("pass", False)])
def test_a_fault_that_was_not_reached_is_fixed_unasked_only_if_the_program_uses_it(
    program, is_tried, tmp_path
):
    logs = (LogFile("output", tmp_path / "output"),)
    logs[0].path.write_text("epoch 1\n")
    fault = Finding("companion-mismatch", "", details={"package": "torchvision"})
    result = CommandResult(("job",), -2, 60, timed_out=True, stopped_at=8)
    seen = judge_stopped(
        Observation(Snapshot(), (fault,), logs=logs, replay=result, program=program), result
    )
    assert seen.failures and bool(seen.suspects) == is_tried
