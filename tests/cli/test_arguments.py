"""The ways to say what to examine."""

import shlex

import pytest

from cudafix.core.model.errors import BadInput
from cudafix.tui import cli
from cudafix.tui.arguments import SUBCOMMANDS, parse_arguments


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("job.out", "job.err", "train.py", "Dockerfile", "sh", "on-windows-drive.log"):
        (tmp_path / name).write_text("text\n")
    (tmp_path / "job").write_text("#!/bin/sh\n")
    for name in ("job", "on-windows-drive.log"):
        (tmp_path / name).chmod(0o755)


@pytest.mark.parametrize(
    ("typed", "command"),
    [
        ("sh train.py --lr 3 --yes", "sh train.py --lr 3 --yes"),
        ("--dry-run sh train.py -- x", "sh train.py -- x"),
        ("-- 'sh train.py'", "sh train.py"),
        ("'sh train.py | tee log'", "bash -c 'sh train.py | tee log'"),
        ("A=1 sh train.py", "A=1 sh train.py"),
        ("train.py --lr 3", "python train.py --lr 3"),
        ("job", "./job"),
        ("-- env", "env"),
    ],
)
def test_a_command(typed, command):
    options = parse_arguments(shlex.split(typed))
    assert (options.subcommand, options.log, options.yes) == ("", None, False)
    assert shlex.join(options.command) == command


@pytest.mark.parametrize(
    ("typed", "logs"),
    [
        ("job.out -y", ["job.out"]),
        ("-y job.out job.err --plain", ["job.out", "job.err"]),
        ("-y on-windows-drive.log", ["on-windows-drive.log"]),
        ("-y -", ["-"]),
    ],
)
def test_a_log(typed, logs):
    options = parse_arguments(typed.split())
    assert (options.log, options.command, options.yes) == (logs, (), True)


@pytest.mark.parametrize("typed", ["--json check Dockerfile", "Dockerfile --json"])
def test_a_build_file_is_checked(typed):
    options = parse_arguments(typed.split())
    assert (options.subcommand, options.operand, options.json) == ("check", "Dockerfile", True)


def test_a_log_with_the_command_that_wrote_it():
    options = parse_arguments("job.out -- sh train.py".split())
    assert (options.log, options.command) == (["job.out"], ("sh", "train.py"))


def test_a_misspelt_subcommand_is_named():
    with pytest.raises(BadInput, match="`cudafix history`"):
        parse_arguments(["histroy"])


@pytest.mark.parametrize("name", list(filter(None, SUBCOMMANDS)))
def test_help_lists_only_the_options_of_its_subcommand(name, capsys):
    with pytest.raises(SystemExit):
        parse_arguments([name, "--help"])
    text = capsys.readouterr().out
    assert "--verify" not in text and ("--prune" in text) == (name == "history")
    assert all(option in text for option in SUBCOMMANDS[name].options.split())


def test_debug_shows_the_traceback(monkeypatch, capsys):
    monkeypatch.setenv("CUDAFIX_DEBUG", "")
    for flags, shown in (([], False), (["--debug"], True)):
        assert cli.main([*flags, "explain", "no-such-cause"]) == 2
        assert ("Traceback" in capsys.readouterr().err) == shown
