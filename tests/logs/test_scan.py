import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cudafix.core.logs import skim
from cudafix.core.logs.blocks import BLOCK
from cudafix.core.logs.scan import READ_WHOLE, WHOLE_ENDS, Scanner, around, head, tail
from cudafix.core.model.events import Progress

ROOT = (
    "ImportError: /srv/envs/train/lib/python3.11/site-packages/fused/_kernels.so: "
    "libcudart.so.12: cannot open shared object file: No such file or directory"
)
LOG = f"""\
Loading the model from /srv/checkpoints/run-17/step-40000 with eight workers and a batch of 32
Traceback (most recent call last):
  File "/srv/envs/train/lib/python3.11/site-packages/fused/layers/attention.py", line 3, in <module>
    import fused._kernels
{ROOT}
Shutting down
"""
ANCHOR = "cannot open shared object"


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True))


def hard_wrapped(width, trim=False):
    def wrap(text):
        rows = [
            line[start : start + width]
            for line in text.splitlines()
            for start in range(0, len(line), width)
        ]
        return "".join((row.rstrip() if trim else row) + "\n" for row in rows)

    return wrap


def word_wrapped(text):
    wrapped = (textwrap.fill(line, 110, break_on_hyphens=False) for line in text.splitlines())
    return "\n".join(wrapped) + "\n"


PREFIXES = [
    "worker-1: ",
    "localhost: ",
    "2026-03-02 10:15:01,123 - INFO - ",
    "[2026-03-02 10:15:01,123] [ERROR] [launch.py:256:main] ",
    "(EngineCore_0 pid=41) ERROR 03-02 10:15:01 [core.py:718] ",
    "build (3.11)\tInstall the wheel\t2026-03-02T10:15:01.1234567Z ",
    "<any tool> ",
    "2026-03-02T10:15:07.1234567Z ",
    "#12 41.07 ",
    "41.07 ",
    "[rank3]: ",
    "[default3]:[rank11]: ",
    "[1,3]<stderr>:",
    " 3: ",
    "\x1b[36m(RayTrainWorker pid=4411, ip=10.0.0.7)\x1b[0m ",
    "(EngineCore_DP0 pid=12) ",
    "(pid=12) ",
    "Mar 02 10:15:07 gpu-7 python[4411]: ",
    "2026-03-02T10:15:07+00:00 gpu-7 train.sh[4411]: ",
    "2026-03-02T10:15:07.123456789Z stderr F ",
    "trainer-1  | ",
    "> ",
    ">> ",
    "      ",
    "  │ ",
    "> 2026-03-02T10:15:07.1234567Z #12 41.07 (Worker pid=9) [rank3]: ",
]
FORMS = {
    "as-is": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "one-line": lambda text: " ".join(text.split()),
    "one-line-ranks": lambda text: " ".join(prefixed("[rank3]: ")(text).split()),
    "colour-inside": lambda text: re.sub(r"(open|\.so)", "\x1b[01m\x1b[K\\1\x1b[m\x1b[K", text),
    "colour-spelled": lambda text: text.replace("shared", "^[[1;31mshared^[[0m"),
    "wrapped-80": hard_wrapped(80),
    "wrapped-odd": hard_wrapped(47),
    "wrapped-trimmed": hard_wrapped(49, trim=True),
    "wrapped-then-quoted": lambda text: prefixed("> ")(hard_wrapped(47)(text)),
    "ranks-then-wrapped": lambda text: hard_wrapped(80)(prefixed("[rank3]: ")(text)),
    "word-wrapped": word_wrapped,
    **{f"prefix-{number}": prefixed(prefix) for number, prefix in enumerate(PREFIXES)},
}


@pytest.fixture
def write(tmp_path):
    def write(text):
        path = tmp_path / "output.log"
        path.write_bytes(text.encode())
        return path

    return write


def hits(path, *anchors, emit=lambda event: None):
    passages = Scanner(anchors).passages(path, emit)
    return [(passage, hit) for passage in passages for hit in passage.hits]


def filler(size):
    lines = (f"step {step}: loss {'0.5' * (step % 23)}\n" for step in range(size // 40))
    return "".join(lines)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_same_text(write, form):
    [(passage, hit)] = hits(write(FORMS[form](LOG)), ANCHOR.upper())
    assert passage.text == " ".join(LOG.split())
    assert passage.text[hit.start : hit.end] == ANCHOR
    assert ANCHOR in passage.evidence(hit.start, hit.end)


@pytest.mark.parametrize("prefix", PREFIXES)
def test_evidence_is_the_users_line(write, prefix):
    [(passage, hit)] = hits(write(prefixed(prefix)(LOG)), ANCHOR)
    assert passage.line_number(hit.start) == 5
    assert passage.evidence(hit.start, hit.end) == re.sub(
        r"\x1b\[\d+m", "", prefix + ROOT
    ).strip().replace("\t", " ")
    assert passage.lined[slice(*passage.line_span(hit.start))] == ROOT


def test_a_word_that_ends_at_the_margin_is_not_joined_to_the_next(write):
    line = " ".join(f"the {word} ran out of memory" for word in ["job", "trainer", "worker"] * 9)
    wrapped = textwrap.fill(line, 80)
    assert any(len(row) == 80 for row in wrapped.split("\n"))
    assert head(write(wrapped)).text == line


def test_evidence_mends_a_wrapped_line(write):
    [(passage, hit)] = hits(write(hard_wrapped(47)(LOG)), ANCHOR)
    assert passage.evidence(hit.start, hit.end) == ROOT


@pytest.mark.parametrize(
    ("prefix", "rank"),
    [
        ("[rank3]: ", 3),
        ("[default3]:[rank11]: ", 11),
        ("[1,5]<stderr>:", 5),
        (" 7: ", 7),
        ("[6] ", 6),
        ("(Worker_TP2 pid=80) ", 2),
        ("#12 41.07 ", None),
    ],
)
def test_rank_comes_from_the_prefix(write, prefix, rank):
    [(passage, hit)] = hits(write(prefixed(prefix)(LOG)), ANCHOR)
    assert passage.rank(hit.start) == rank


def test_ranks_are_told_apart_on_one_line(write):
    found = hits(write("[rank0]: waiting [rank5]: boom [rank1]: boom"), "boom")
    assert [passage.rank(hit.start) for passage, hit in found] == [5, 1]


def test_a_spelled_line_break_ends_a_line_but_a_windows_path_stays_whole(write):
    log = write(r'{"log": "run(C:\numpy\nvcc.exe)\n    load()\nKeyError: 1"}')
    lines = [r'{"log": "run(C:\numpy\nvcc.exe)', "load()", 'KeyError: 1"}']
    assert head(log).lined.split("\n") == lines


def test_a_path_folded_in_a_box_is_whole(write):
    box = """\
╭───────── Traceback (most recent call last) ─────────╮
│ /srv/envs/train/lib/python3.11/site-packages/bitsan │
│ dbytes/cextension.py:20 in <module>                 │
│ ❱ 20 │   raise RuntimeError(                        │
╰─────────────────────────────────────────────────────╯
"""
    [(passage, _)] = hits(write(box), "bitsandbytes/cextension")
    assert "cextension.py:20 in <module> ❱ 20 raise RuntimeError(" in passage.text


@pytest.mark.parametrize(
    "lines",
    [
        [f"epoch {epoch}: the loss went down again, to about 0.{epoch}1234" for epoch in range(9)],
        ["=" * 80, "training failed"],
        ["x" * 79 + "y", "RuntimeError: it failed"],
    ],
)
def test_lines_of_equal_length_are_not_taken_for_wraps(write, lines):
    assert head(write("\n".join(lines))).lined.split("\n") == lines


def test_a_message_drawn_over_by_a_progress_bar_keeps_its_line(write):
    path = write("start\n 10%|█  |\rCUDA error: lost\r 20%|██ |\nend\n")
    [(passage, hit)] = hits(path, "cuda error")
    assert passage.line_number(hit.start) == 2
    assert passage.evidence(hit.start, hit.end) == "CUDA error: lost"


def test_evidence_of_a_long_line_is_cut_around_the_match_and_has_no_secret(write):
    padding = "é  -Iinclude " * 900
    path = write(f"{padding}https://ada:hunter2@index.example/ failed {padding}")
    [(passage, hit)] = hits(path, "failed")
    evidence = passage.evidence(hit.start, hit.end)
    assert 990 <= len(evidence) <= 1000
    assert "ada:****@index.example/ failed" in evidence[400:600]


@pytest.mark.parametrize("form", ["as-is", "crlf", "one-line", "colour-inside", "wrapped-odd"])
def test_a_line_in_the_middle_of_a_long_log_is_found(write, form):
    side = filler(READ_WHOLE)
    text = FORMS[form](side + LOG.replace("libcudart", "libcudart_static") + side)
    [(passage, hit)] = hits(write(text), ANCHOR)
    assert passage.line_number(hit.start) == text.count("\n", 0, text.index("can")) + 1
    assert "Traceback (most recent call last): File" in passage.text
    near = around(passage.path, passage.offset(hit.start), 300, 300)
    assert ANCHOR in near.text


def test_padding_inside_an_anchor_is_found_in_a_long_log(write):
    side = filler(READ_WHOLE)
    assert len(hits(write(f"{side}nvcc fatal   : no\n{side}"), "nvcc fatal :")) == 1


@pytest.mark.parametrize("shift", range(-30, 5, 5))
def test_a_hit_across_two_blocks_is_found_once(write, shift):
    before = filler(READ_WHOLE)[: WHOLE_ENDS + BLOCK + shift]
    assert len(hits(write(f"{before} {ANCHOR}\n{filler(READ_WHOLE)}"), ANCHOR)) == 1


def test_repeats_are_counted_and_hide_no_other_anchor(write):
    flood = "".join(f"worker {number}: error: retrying\n" for number in range(40_000))
    found = hits(write(f"{flood}{ROOT}\n{flood}"), "error: retrying", ANCHOR)
    retries = [hit for _, hit in found if hit.anchor != ANCHOR]
    assert len(retries) < 25_000
    assert sum(hit.repeats for hit in retries) == pytest.approx(80_000, rel=0.05)
    assert [p.line_number(hit.start) for p, hit in found if hit.anchor == ANCHOR] == [40_001]


def test_a_noisy_anchor_hides_no_kind_of_a_quiet_one(write):
    noise = "warning: unused\n" * 50_000
    found = hits(write(f"{noise}lost one\n{noise[:8000]}lost two\n{noise}"), "warning", "lost")
    lines = [p.evidence(hit.start, hit.end) for p, hit in found if hit.anchor == "lost"]
    assert lines == ["lost one", "lost two"]


def test_the_first_and_last_of_a_repeated_line_are_both_reported(write):
    gap = filler(READ_WHOLE // 2)
    found = hits(write(gap + f"link failed\n{gap}" * 5), "link failed")
    lines = gap.count("\n") + 1
    assert [(p.line_number(hit.start), hit.repeats) for p, hit in found] == [
        (lines, 4),
        (5 * lines, 1),
    ]


def test_a_long_scan_reports_progress(write, monkeypatch):
    monkeypatch.setattr(skim, "_PROGRESS_EVERY", BLOCK)
    events = []
    hits(write(filler(2 * READ_WHOLE)), ANCHOR, emit=events.append)
    assert events and all(isinstance(e, Progress) and 0 < e.done < e.total for e in events)


def test_head_and_tail_hold_whole_lines(write):
    path = write(f"first line\n{filler(50_000)}last line")
    assert head(path, 1000).lined.startswith("first line\nstep 0:")
    assert tail(path, 1000).lined.startswith("step ")
    assert tail(path, 1000).text.endswith(" last line")


WORDS = st.sampled_from(["boom", "é", "\x1b[31m", "[rank1]:", "│", "  ", "\n", "\r", "x" * 70])


@settings(max_examples=25)
@given(st.lists(WORDS, min_size=1, max_size=30))
def test_each_hit_is_reported_once_across_passages(tmp_path_factory, words):
    unit = " ".join([*words, "boom", "padding" * 20, ""])
    text = unit * (150_000 // len(unit))
    path = tmp_path_factory.mktemp("log") / "output.log"
    path.write_bytes(text.encode())
    found = hits(path, "boom")
    offsets = [passage.offset(hit.start) for passage, hit in found]
    assert len(found) == text.count("boom")
    assert offsets == sorted(offsets)


@pytest.mark.parametrize(
    "text",
    [
        "sbatch: error: no such partition\nsbatch: error:   try again\nsbatch: error: it failed",
        "RuntimeError:\nRuntimeError: one\nRuntimeError:   two",
        "a.cu:1:2: note: here\na.cu:3:4:   required from here\na.cu:5:6: error: no match",
        "12 | raise MemoryError\n13 |     return\n14 | pass",
        "app: /lib/libz.so.1: no version\napp: /lib/libz.so.1: not found",
        "W 10:15:01 loader.cc:64] no library\nW 10:15:02 loader.cc:64] no driver",
    ],
)
def test_messages_that_begin_alike_keep_their_beginnings(write, text):
    assert head(write(text)).text == " ".join(text.split())
