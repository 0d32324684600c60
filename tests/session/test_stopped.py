import shlex

import pytest

from cudafix.core.diagnosis.diagnose import diagnose
from cudafix.core.model.outcome import CommandResult, LogFile
from cudafix.core.session.stopped import judge_stopped

TRACEBACK = 'Traceback (most recent call last):\n  File "job.py", line 3, in <module>\n    go()\n'
INTERRUPTED = f"{TRACEBACK}KeyboardInterrupt\n"


@pytest.mark.parametrize(
    ("command", "printed", "silence_passes", "causes"),
    [
        ("python job.py", f"epoch 1\n{INTERRUPTED}", False, []),
        ("python job.py", INTERRUPTED, True, []),
        ("python job.py", INTERRUPTED, False, ["cause-not-in-log"]),
        ("python job.py", f"{TRACEBACK}KeyError: 'lr'\n{INTERRUPTED}", True, ["unrecognized"]),
        ("bash -c 'pip install x'", "Building wheel for x ...\n", True, ["cause-not-in-log"]),
        ("pip install x", "Building wheel for x ...\n", True, ["cause-not-in-log"]),
    ],
)
def test_only_a_job_that_was_running_well_passes(
    command, printed, silence_passes, causes, tmp_path
):
    output = tmp_path / "output"
    output.write_text(printed)
    saved = diagnose([LogFile("output", output)], None, None, lambda event: None)
    result = CommandResult(tuple(shlex.split(command)), -2, 60, timed_out=True)
    judged = judge_stopped(saved, result, output, silence_passes)
    assert [finding.cause for finding in judged.open_findings] == causes
