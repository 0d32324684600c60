import bz2
import gzip
import html
import json
import lzma
import os
import random
import shutil
import stat
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from cudafix.core.logs import intake
from cudafix.core.logs.intake import open_logs
from cudafix.core.logs.scan import head
from cudafix.core.model.errors import BadInput
from cudafix.core.model.events import Notice

LOG = """\
  × python setup.py bdist_wheel did not run successfully.
kernel.cpp:4:1: error: ‘uint32_t’ was not declared in this scope
"""


@pytest.fixture
def read(tmp_path):
    def read(data, name="output.log", emit=lambda event: None):
        (tmp_path / name).write_bytes(data)
        [log] = open_logs([str(tmp_path / name)], tmp_path / "spool", emit)
        return log.path

    return read


def test_a_plain_file_is_used_in_place(read, tmp_path):
    assert read(LOG.encode()) == tmp_path / "output.log"
    assert not (tmp_path / "spool").exists()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_every_encoding_reads_the_same(read, encoding, pack):
    assert head(read(pack(LOG.encode(encoding)))).text == " ".join(LOG.split())


@pytest.mark.parametrize("encoding", ["gbk", "cp932"])
def test_a_windows_code_page_keeps_its_ascii(read, encoding):
    text = head(read("error: [WinError 2] 指定文件 cl.exe\n".encode(encoding))).text
    assert text.startswith("error: [WinError 2] ") and text.endswith(" cl.exe")


def test_only_the_content_says_whether_a_file_is_compressed(read):
    assert read(LOG.encode(), "unpacked-by-a-browser.log.gz").read_text() == LOG


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_an_archive_is_refused_with_what_to_do(read, tmp_path, form):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/job.out").write_text(LOG)
    archive = Path(shutil.make_archive(tmp_path / "packed", form, tmp_path / "logs"))
    with pytest.raises(BadInput, match=f"output.log is a {form[-3:]} archive: unpack it"):
        read(archive.read_bytes())


ESCAPED = "File \"<string>\", line 1\nerror: expected '>' in a && b\n"


@pytest.mark.parametrize(
    "escape",
    [
        html.escape,
        lambda text: html.escape(html.escape(text)),
        lambda text: f"<html><pre>{html.escape(text).replace('error', '<b>error</b>')}</pre>",
        lambda text: "".join(
            json.dumps({"log": line, "stream": "stderr"}) + "\n" for line in text.splitlines(True)
        ),
        lambda text: json.dumps({"level": "error", "record": {"exc_info": text}}),
    ],
)
def test_html_and_json_lines_read_as_the_clean_log(read, escape):
    assert head(read(escape(ESCAPED).encode())).lined == ESCAPED.strip()


def test_escaped_lines_keep_their_numbers_across_chunks(read):
    records = [json.dumps({"msg": f'step "{step}"\nof many'}) for step in range(80_000)]
    copy = read("\n".join([*records, "{not json}", '{"loss": 1}']).encode())
    lines = copy.read_bytes().split(b"\n")
    assert lines[:-2] == [b'step "%d"\rof many' % step for step in range(80_000)]
    assert lines[-2:] == [b"{not json}", b'{"loss": 1}']


def test_carriage_returns_alone_end_lines(read):
    assert read(LOG.replace("\n", "\r").encode()).read_bytes() == LOG.encode()


def test_a_stray_byte_does_not_spoil_utf8(read):
    assert "‘uint32_t’" in head(read(LOG.encode() + b"\xe2\x96")).text


def test_a_hole_of_nuls_is_still_a_log(read):
    assert head(read(b"start\n" + bytes(5000) + LOG.encode())).text.endswith("in this scope")


def test_a_secret_that_the_log_names_is_hidden_in_later_evidence(read):
    passage = head(read(b"+ export SOME_KEY=abc123def456\nValueError: abc123def456 is revoked\n"))
    start = passage.text.index("ValueError")
    assert passage.evidence(start, start + 10) == "ValueError: **** is revoked"


def test_a_copy_is_private(read):
    path = read(gzip.compress(LOG.encode()))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


def test_standard_input_and_named_pipes_are_copied(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_text, args=["from the pipe\n"])
    writer.start()
    (tmp_path / "in").write_bytes(gzip.compress(b"from standard input\n"))
    with open(tmp_path / "in", "rb") as file:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=file))
        logs = open_logs(["-", str(tmp_path / "pipe")], tmp_path / "spool", print)
    writer.join()
    assert [log.path.read_text() for log in logs] == ["from standard input\n", "from the pipe\n"]


def test_a_gzip_file_cut_short_is_read_with_a_warning(read):
    text = "".join(f"step {step}\n" for step in range(5000))
    events = []
    path = read(gzip.compress(text.encode())[:-200], emit=events.append)
    assert len(path.read_text()) > 1000 and text.startswith(path.read_text())
    assert [event.warning for event in events] == [True]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "is empty"),
        (b" \r\n\n", "is empty"),
        ("\n".encode("utf-16"), "is empty"),
        (gzip.compress(b""), "is empty"),
        (bytes(4000), "is a binary file"),
        (random.Random(0).randbytes(4000), "is a binary file"),
        (b"\x7fELF\x02\x01\x01" + b"\0\0\0\x03\0>\0\x01" * 500, "is a binary file"),
        (b"\x1f\x8b" + b"not really" * 9, "cannot read"),
        (lzma.compress(b"step")[:12] + b"not really" * 900, "damaged compressed file"),
        (b'{"cells": [{"outputs": [', "damaged notebook"),
        (b'{"cells": [], "nbformat": 4}', "no output"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line(read, data, reason):
    with pytest.raises(BadInput, match=reason) as refusal:
        read(data)
    assert "output.log" in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "reason"), [("", "is a folder"), ("no\x1b[2J\nsuch", "no such: No such file")]
)
def test_what_is_no_file_is_named(tmp_path, name, reason):
    with pytest.raises(BadInput, match=reason):
        open_logs([str(tmp_path / name)], tmp_path / "spool", print)


def test_an_empty_log_beside_another_is_passed_over(tmp_path):
    (tmp_path / "job.out").write_text(LOG)
    (tmp_path / "job.err").touch()
    events = []
    names = [str(tmp_path / "job.err"), str(tmp_path / "job.out")]
    assert [log.name for log in open_logs(names, tmp_path, events.append)] == names[1:]
    assert events == [Notice(f"{names[0]} is empty")]


def test_vetting_refuses_a_bad_opening_and_unpacks_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "LARGEST_COPY", 1)
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"step\n" * 10**6))
    (tmp_path / "blank.gz").write_bytes(gzip.compress(b"\n"))
    intake.vet_files([str(tmp_path / "log.gz")])
    with pytest.raises(BadInput, match=r"blank\.gz is empty"):
        intake.vet_files([str(tmp_path / "blank.gz")])


def test_unpacking_stops_at_the_limit_and_leaves_no_copy(read, tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "LARGEST_COPY", 2 << 20)
    with pytest.raises(BadInput, match="more than 2.0 MiB"):
        read(gzip.compress(b"again\n" * 1_000_000))
    assert not list((tmp_path / "spool").iterdir())


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.log", "wb") as file:
        file.truncate(intake.LARGEST_FILE + 1)
    with pytest.raises(BadInput, match="more than 32 GiB"):
        open_logs([file.name], tmp_path, print)


NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "source": ['If you see "out of memory", restart.']},
        {
            "cell_type": "code",
            "outputs": [
                {"name": "stdout", "output_type": "stream", "text": ["one\n", 'the "×" two\n']},
                {"data": {"image/png": "AAAA", "text/plain": ["<Figure>"]}},
                {
                    "ename": "RuntimeError",
                    "evalue": "it broke",
                    "output_type": "error",
                    "traceback": ["Cell 1\n  train()", "\x1b[0;31mRuntimeError\x1b[0m: it broke"],
                },
            ],
            "source": ["!pip install fused\n", "raise MemoryError"],
        },
        {"outputs": [{"ename": "OSError", "evalue": "no disk", "traceback": []}]},
    ],
    "nbformat": 4,
}


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_gives_its_output_on_the_files_own_lines(read, indent):
    document = json.dumps(NOTEBOOK, indent=indent)
    passage = head(read(document.encode(), "run.ipynb"))
    assert passage.lined.split("\n") == [
        *("one", 'the "×" two', "<Figure>", "Cell 1", "train()", "RuntimeError: it broke"),
        *("!pip install fused", "OSError: no disk"),
    ]
    number = passage.line_number(passage.text.index("RuntimeError: it broke"))
    assert "[0m: it broke" in document.split("\n")[number - 1]


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_s_cells_are_told_apart(tmp_path, indent):
    (tmp_path / "run.ipynb").write_text(json.dumps(NOTEBOOK, indent=indent))
    [log] = open_logs([str(tmp_path / "run.ipynb")], tmp_path, print)
    output = log.path.read_bytes()
    assert [log.cell_at(output.index(text)) for text in (b"one", b"!pip", b"OSError")] == [2, 2, 3]
