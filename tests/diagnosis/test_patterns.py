"""Every pattern carries its own example, and every signature a near miss. These check them all."""

import re

import pytest

from cudafix.core.diagnosis.causes import CAUSES, signatures
from cudafix.core.diagnosis.matching import find_matches
from cudafix.core.diagnosis.signatures import Kind, family

VERDICTS = {
    Kind.ERROR: None,
    Kind.FALLBACK: None,
    Kind.HINT: None,
    Kind.HARMLESS: "healthy",
    Kind.WRAPPER: "cause-not-in-log",
    Kind.GENERIC: "unrecognized",
}


def name(signature):
    return f"{signature.cause or signature.kind.value}:{signature.patterns[0].anchors[0]}"


def flat(text):
    return " ".join(text.split())


each_signature = pytest.mark.parametrize("signature", signatures(), ids=name)


@each_signature
def test_examples_are_claimed_by_their_own_signature(signature, log_files):
    examples = [pattern.example for pattern in signature.patterns]
    texts = [*examples, *map(flat, examples)]
    matches = find_matches(log_files(*texts), print)
    found = {
        match.log
        for match in matches
        if match.signature is signature and match.kind is not Kind.ECHO
    }
    assert [text for log, text in enumerate(texts) if log not in found] == []


@pytest.mark.parametrize("signature", [s for s in signatures() if s.kind in VERDICTS], ids=name)
def test_an_example_alone_gets_the_verdict_of_its_signature(signature, judge):
    expected = VERDICTS[signature.kind] or signature.cause
    for pattern in signature.patterns:
        findings = judge(pattern.example).findings
        verdict = findings[0].cause if findings else "healthy"
        assert verdict == expected or (signature.rule and verdict != "healthy"), pattern.example


@each_signature
def test_near_miss_is_left_alone(signature, log_files):
    matches = find_matches(log_files(signature.near_miss), print)
    assert signature not in [match.signature for match in matches]


@pytest.mark.parametrize("signature", [*signatures(), *family("facts")], ids=name)
def test_each_pattern_matches_its_example_at_an_anchor(signature):
    for pattern in signature.patterns:
        found = pattern.regex.search(flat(pattern.example))
        assert found, pattern.text
        assert any(anchor in found[0].lower() for anchor in pattern.anchors), pattern.text


@pytest.mark.parametrize("signature", family("facts"), ids=name)
def test_near_miss_states_no_fact(signature):
    assert not any(pattern.regex.search(signature.near_miss) for pattern in signature.patterns)


@pytest.mark.parametrize("cause", CAUSES.values(), ids=list(CAUSES))
def test_a_cause_names_only_causes_and_rules_that_exist(cause):
    assert {*cause.effect_of, *cause.effect_if_vague_of} <= set(CAUSES)
    for rule in {signature.rule for signature in cause.signatures} - {""}:
        owner, _, name = rule.rpartition(".")
        assert callable(getattr(CAUSES[owner or cause.id].module, name))


def test_no_anchor_is_written_as_a_pattern():
    anchors = {a for signature in signatures() for w in signature.patterns for a in w.anchors}
    assert [anchor for anchor in anchors if re.search(r"\\[dws.]|\{\w+\}|  ", anchor)] == []
