"""What holds for every log: the form does not matter, and no text breaks the diagnosis."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lab.machines import machine

from cudafix.core.diagnosis.causes import CAUSES, describe, signatures
from cudafix.core.diagnosis.diagnose import diagnose
from cudafix.core.diagnosis.signatures import Kind, family
from cudafix.core.model.errors import BadInput
from cudafix.core.model.outcome import LogFile

EXAMPLES = [w.example for each in (*signatures(), *family("facts")) for w in each.patterns]
ERRORS = [w.example for each in signatures() if each.kind is Kind.ERROR for w in each.patterns]
FORMS = [
    lambda text: " ".join(text.split()),
    lambda text: text.replace("\n", "\r\n"),
    lambda text: "\n".join(f"\x1b[31m#7 1.25 [rank3]: {line}\x1b[0m" for line in text.split("\n")),
]
quick = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@st.composite
def damaged_examples(draw):
    example = draw(st.sampled_from(EXAMPLES))
    cut = draw(st.integers(0, len(example)))
    return example[:cut] + draw(st.text("0123456789.٣²{}'\\ \n", max_size=6)) + example[cut:]


@quick
@given(st.sampled_from(ERRORS), st.sampled_from(FORMS))
def test_the_form_of_a_log_does_not_change_its_cause(judge, example, form):
    log = f"starting\n{example}\nbye"
    assert judge(form(log)).findings[0].cause == judge(log).findings[0].cause


@quick
@given(st.lists(damaged_examples(), max_size=8), st.sampled_from([None, 0, 1]), st.booleans())
def test_any_mixture_of_lines_gives_a_well_formed_diagnosis(judge, lines, status, probed):
    log = "\n".join(lines)
    diagnosis = judge(log, snapshot=machine() if probed else None, status=status)
    assert diagnosis.open_findings or not status
    assert diagnosis.findings[: len(diagnosis.open_findings)] == diagnosis.open_findings
    for finding in diagnosis.findings:
        assert finding.cause in CAUSES and finding.title and finding.next_action
        assert all(1 <= each.line <= log.count("\n") + 1 for each in finding.evidence)


def test_secrets_stay_out_of_titles(judge):
    (finding,) = judge("ValueError: cannot read https://me:hunter2@files.example/data").findings
    assert "hunter2" not in finding.title + finding.evidence[0].text


def test_an_unknown_cause_is_answered_with_the_nearest():
    with pytest.raises(BadInput, match="Did you mean driver-too-old"):
        describe("driver-to-old")


def test_a_version_of_thousands_of_digits_is_no_version(tmp_path):
    log = tmp_path / "log"
    log.write_text(f"torch.__version__ = 2.1.0+cu{'1' * 5000}\nRuntimeError: it broke\n")
    diagnosis = diagnose([LogFile("log", log)], None, None, lambda event: None)
    assert diagnosis.findings[0].cause == "unrecognized" and not diagnosis.stack.torch_cuda
