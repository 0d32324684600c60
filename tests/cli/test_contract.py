"""What scripts depend on: flags, exit statuses and JSON keys."""

import gzip
import json
import subprocess
import sys

import pytest
from lab.environments import Environment, fingerprint
from lab.user import CUDAFIX, cudafix, cudafix_json

from cudafix.tui import cli

OLD_DRIVER = (
    "loading [/usr/lib/cuda] from https://me:hunter2secret@example.org/simple\n"
    "RuntimeError: The NVIDIA driver on your system is too old (found version 12020). "
    "\x1b]0;title\x07See https://me:hunter2secret@example.org\n"
)
FROM_STDIN = ("--no-probe", "--log", "-")


def test_the_report_has_the_documented_shape():
    status, report = cudafix_json(*FROM_STDIN, stdin=gzip.compress(OLD_DRIVER.encode()))
    assert (status, report["schema"], report["verdict"]) == (1, 1, "failing")
    assert report["applied"] == [] and report["machine"] == {}
    finding = report["findings"][0]
    assert (finding["cause"], finding["resolved"]) == ("driver-too-old", False)
    assert finding["title"] and finding["evidence"][0]["line"] == 2
    for fix in finding["fixes"]:
        assert fix["id"] and fix["title"] and fix["risk"] in ("safe", "unsafe", "manual")
        assert all(step["title"] and isinstance(step["command"], list) for step in fix["steps"])
    assert finding["fixes"]


@pytest.mark.parametrize("view", ["--json", "--plain"])
def test_no_secret_or_escape_gets_out(view, tmp_path):
    (tmp_path / "log").write_text(OLD_DRIVER)
    done = cudafix(view, "--", "sh", "-c", "cat log; exit 1", cwd=tmp_path)
    everything = done.stdout + done.stderr
    assert "[/usr/lib/cuda]" in done.stderr and "driver-too-old" in done.stdout
    assert "hunter2secret" not in everything and "\x1b" not in everything


def test_a_secret_that_is_a_word_of_its_own_is_hidden_too():
    done = cudafix("--json", "--", "false", "--password", "hunter22")
    assert json.loads(done.stdout)["command"][:2] == ["false", "--password"]
    assert "hunter22" not in done.stdout + done.stderr


def test_a_report_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([CUDAFIX, "explain", "--json"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"No space" in done.stderr


def test_a_healthy_log_exits_0():
    status, report = cudafix_json(*FROM_STDIN, stdin=b"Successfully installed error-utils-1.0\n")
    assert (status, report["verdict"], report["findings"]) == (0, "healthy", [])


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--log missing.log", "missing.log"),
        ("--log empty.log", "empty"),
        ("--log binary.log", "binary"),
        ("--log .", "folder"),
        ("--yes --log missing.log", "missing.log"),
        ("-- no-such-program", "no-such-program"),
        ("--python empty.log", "empty.log"),
        ("chek", "cudafix check"),
        ("--prune", "cudafix history"),
        ("--", "no command"),
        ("--no-probe", "--log"),
        ("--timeout soon -- true", "soon"),
        ("--source bitsandbytes", "NAME=WHERE"),
        ("explain driver-to-old", "driver-too-old"),
        ("undo 1999", "1999"),
        ("run", "CMD"),
        ("--yes --verify no-such-proof -- true", "no-such-proof"),
        ("--verify && -- true", "bash -c"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "empty.log").touch()
    (tmp_path / "binary.log").write_bytes(b"\x7fELF\x02\x01\x01" + bytes(range(256)) * 40)
    status = cli.main(arguments.split())
    out, error = capsys.readouterr()
    assert (status, out, error.count("\n")) == (2, "", 1) and named in error


def test_another_system_is_told_so(monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert cli.main(["check"]) == 2 and "not supported" in capsys.readouterr().err


def test_a_repair_from_dry_run_to_undo(demo):
    environment = Environment(demo.prefix)
    before = fingerprint(demo.prefix)

    status, report = cudafix_json("--dry-run", "--save-script", "fix.sh", "--", *demo.command)
    assert status == 1 and report["findings"][0]["cause"] == "cuda-library-missing"
    assert "LD_LIBRARY_PATH" in (demo.folder / "fix.sh").read_text()
    assert fingerprint(demo.prefix) == before

    status, report = cudafix_json("--yes", "--", *demo.command)
    assert (status, report["verdict"], report["findings"][0]["resolved"]) == (0, "fixed", True)
    assert environment.new_shell("python train.py").returncode == 0
    assert subprocess.run(demo.command, capture_output=True).returncode == 0
    assert cudafix("run", "--", *demo.command).returncode == 0
    assert cudafix("run", "--", "sh", "-c", "exit 42").returncode == 42
    subprocess.run(["sh", "-c", 'eval "$("$0" env)" && python train.py', CUDAFIX], check=True)

    markdown = cudafix("report").stdout
    assert "cuda-library-missing" in markdown and report["applied"][0]["title"][:12] in markdown

    _, history = cudafix_json("history")
    assert [(run["id"], run["state"]) for run in history["runs"]] == [(report["run"], "applied")]
    assert cudafix("undo", "--dry-run").returncode == 0 and fingerprint(demo.prefix) != before
    assert cudafix("undo", "--yes").returncode == 0 and fingerprint(demo.prefix) == before
    assert cudafix("env").stdout == ""


def test_check_prints_one_line_that_names_the_node(demo):
    done = cudafix("check", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, done.stdout.count("\n")) == (0, 1)
    assert report["node"] and report["machine"] and report["verdict"] == "healthy"


@pytest.mark.parametrize("arguments", ["--help", "--yes -- true", "--json", "check"])
def test_headless_use_never_imports_textual(arguments):
    done = cudafix(*arguments.split(), variables={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "cudafix.tui" in done.stderr and "textual" not in done.stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("cudafix un", "undo"),
        ("cudafix --dry", "--dry-run"),
        ("cudafix explain nvcc", "nvcc-missing"),
    ],
)
def test_bash_completes(typed, offered):
    script = (
        f'eval "$("$0" completion bash)"; COMP_WORDS=({typed}); '
        "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _cudafix; echo ${COMPREPLY[*]}"
    )
    assert subprocess.check_output(["bash", "-c", script, CUDAFIX], text=True).split() == [offered]


@pytest.mark.real
def test_the_demo_repairs_its_fault_and_leaves_nothing(tmp_path):
    status, report = cudafix_json("demo", "--yes", variables={"TMPDIR": str(tmp_path)})
    assert (status, report["verdict"]) == (0, "fixed") and not list(tmp_path.iterdir())


def test_loading_the_fixes_loads_no_http_client():
    program = "import sys, cudafix.fixes.registry; print('requests' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
