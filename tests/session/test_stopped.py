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
