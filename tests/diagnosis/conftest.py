import pytest

from cudafix.core.diagnosis.diagnose import diagnose
from cudafix.core.model.outcome import LogFile


@pytest.fixture
def log_files(tmp_path):
    def write(*texts):
        logs = [LogFile(f"{n}.log", tmp_path / f"{n}.log") for n in range(len(texts))]
        for log, text in zip(logs, texts, strict=True):
            log.path.write_text(text, encoding="utf-8")
        return logs

    return write


@pytest.fixture
def judge(log_files):
    """Diagnoses texts as logs that are read together, and fails if a rule broke on the way."""

    def run(*texts, snapshot=None, status=None):
        events = []
        diagnosis = diagnose(log_files(*texts), snapshot, status, events.append)
        assert not events
        return diagnosis

    return run
