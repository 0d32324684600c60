import os
import resource
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from lab.waiting import wait_for

from cudafix.core.model.errors import BadInput
from cudafix.core.system import process, process_tree
from cudafix.core.system.piped_input import PipedInput

# One child stays in the group, one leaves the session, and one also drops its environment.
FAMILY = """
sleep 600 & echo $! >> pids
(setsid sleep 600 & echo $! >> pids)
env -i "$(command -v setsid)" "$(command -v sleep)" 600 & echo $! >> pids
echo $$ >> pids
wait
"""


@pytest.fixture
def stream(tmp_path):
    def run(*argv, control=None, **options):
        output = tmp_path / "output"
        control = control or process.Control()
        result = process.stream(
            argv, cwd=tmp_path, environ=os.environ, output=output, control=control, **options
        )
        return result, output.read_bytes()

    return run


def family(folder):
    pids = folder / "pids"
    wait_for(lambda: pids.exists() and len(pids.read_text().split()) == 4)
    return [int(pid) for pid in pids.read_text().split()]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_capture_keeps_the_streams_apart():
    captured = process.capture(["sh", "-c", "echo out; echo err >&2; exit 3"], os.environ, 60)
    assert captured == process.Captured(3, "out\n", "err\n")


def test_capture_explains_a_missing_program_a_crash_and_a_hang():
    assert "No such file" in process.capture(["no-such-program"], os.environ, 60).problem
    assert "signal 11" in process.capture(["sh", "-c", "kill -SEGV $$"], os.environ, 60).problem
    hung = process.capture(["sleep", "600"], os.environ, 0.1)
    assert (hung.status, hung.timed_out) == (None, True)


def test_capture_does_not_wait_for_a_grandchild_that_holds_its_pipe():
    captured = process.capture(["sh", "-c", "sleep 600 & echo $!"], os.environ, 500)
    assert captured.status == 0
    wait_for(lambda: not is_running(int(captured.stdout)))


def test_output_is_in_order_from_a_terminal_and_private(stream, tmp_path):
    result, output = stream("sh", "-c", r"test -t 1 && echo 1; echo 2 >&2; printf '3\r4'; exit 5")
    assert (result.status, output) == (5, b"1\n2\n3\r4")
    assert (tmp_path / "output").stat().st_mode & 0o077 == 0


def test_arguments_arrive_untouched(stream):
    arguments = ["", "a b", "*", "$HOME", "--x=é"]
    assert stream("printf", "[%s]", *arguments)[1].decode() == "[][a b][*][$HOME][--x=é]"


def test_a_signal_gives_a_negative_status(stream):
    assert stream("sh", "-c", "kill -SEGV $$")[0].status == -signal.SIGSEGV


def test_input_is_typed_when_interactive_and_ends_at_once_when_not(stream):
    control = process.Control()
    control.type("yes\n")
    script = 'read answer < /dev/tty; echo "got $answer"'
    assert b"got yes" in stream("sh", "-c", script, control=control, interactive=True)[1]
    assert stream("sh", "-c", "read answer")[0].status == 1
    assert stream("sh", "-c", "read answer < /dev/tty")[0].status != 0


def test_commands_that_cannot_start_are_bad_input(stream, tmp_path):
    (tmp_path / "data").write_text("")
    (tmp_path / "orphan").write_text("#!/no/such/interpreter\n")
    (tmp_path / "orphan").chmod(0o755)
    for name, reason in [
        ("no-such-program", "command not found"),
        ("./missing", "no such file"),
        ("./data", "not executable"),
        ("./orphan", "could not be started"),
    ]:
        with pytest.raises(BadInput, match=reason):
            stream(name)


def test_a_script_with_no_first_line_runs_as_in_a_shell(stream, tmp_path):
    (tmp_path / "job").write_text("echo ran $1\n")
    (tmp_path / "job").chmod(0o755)
    assert stream("./job", "well")[1] == b"ran well\n"


def test_cancelling_leaves_no_process_behind(stream, tmp_path):
    control = process.Control()
    threading.Thread(target=lambda: (family(tmp_path), control.cancel())).start()
    result, _ = stream("sh", "-c", FAMILY, control=control)
    assert (result.cancelled, result.timed_out) == (True, False)
    assert not any(map(is_running, family(tmp_path)))


def test_a_timeout_ends_a_command_that_ignores_sigterm(stream, monkeypatch):
    monkeypatch.setattr(process_tree, "_SECONDS_TO_TIDY_UP", 0.1)
    monkeypatch.setattr(process, "_SECONDS_FOR_LAST_OUTPUT", 0.1)
    result, _ = stream("sh", "-c", "trap '' INT TERM; sleep 600", timeout=0.3)
    assert (result.timed_out, result.cancelled, result.status != 0) == (True, False, True)


def test_a_timeout_interrupts_first_so_that_python_says_where_it_hung(stream):
    result, _ = stream("sleep", "600", timeout=0.1)
    assert (result.timed_out, result.status) == (True, -signal.SIGINT)


def test_output_past_the_limit_keeps_its_end_and_stops_nothing(stream, monkeypatch):
    monkeypatch.setattr(process, "OUTPUT_LIMIT", 100_000)
    result, output = stream("sh", "-c", "echo first; yes | head -c 5M; echo last")
    assert result.status == 0 and len(output) < 2 << 20
    assert output.startswith(b"first") and output.endswith(b"last\n")


def test_a_full_disk_keeps_the_end_of_the_output_and_stops_nothing(stream):
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, hard))
    try:
        result, output = stream("sh", "-c", "yes | head -c 5M; echo last")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    assert result.status == 0 and output.endswith(b"last\n")


@pytest.mark.parametrize("interactive", [False, True])
def test_the_users_background_job_goes_on_and_can_still_print(stream, tmp_path, interactive):
    job = "(until [ -e go ]; do sleep .05; done; echo late && touch finished) & echo $!"
    result, output = stream("sh", "-c", job, users_own=True, interactive=interactive)
    assert int(output) in result.background
    (tmp_path / "go").touch()
    wait_for((tmp_path / "finished").exists)


def test_a_background_job_that_left_the_terminal_gets_no_hang_up(stream, tmp_path):
    job = "(sleep .5; touch finished) > /dev/null 2>&1 < /dev/null &"
    stream("sh", "-c", job, users_own=True, interactive=True)
    wait_for((tmp_path / "finished").exists)


def test_what_a_step_leaves_running_is_ended(stream):
    assert not is_running(int(stream("sh", "-c", "sleep 600 > /dev/null 2>&1 & echo $!")[1]))


def test_the_users_command_gets_exactly_its_variables(stream):
    printed = stream("env", "-0", users_own=True)[1].decode().split("\0")[:-1]
    assert dict(entry.split("=", 1) for entry in printed) == dict(os.environ)


def test_every_replay_reads_a_pipe_from_its_start_though_the_pipe_stays_open(stream):
    reading, writing = os.pipe()
    piped = PipedInput(reading)
    for more, lines, expected in [(b"a\n", 1, b"a\n"), (b"b\n", 2, b"a\na\nb\n")]:
        os.write(writing, more)
        with piped.from_the_start() as stdin:
            assert stream("head", f"-{lines}", stdin=stdin)[1] == expected
    os.close(writing)
    with piped.from_the_start() as stdin:
        assert stream("wc", "-l", stdin=stdin)[1].endswith(b"2\n")


def test_a_command_that_never_reads_leaves_the_pipe_whole(stream):
    reading, writing = os.pipe()
    os.write(writing, b"for the loop around cudafix")
    with PipedInput(reading).from_the_start() as stdin:
        stream("sleep", "0.2", stdin=stdin)
    assert os.read(reading, 100) == b"for the loop around cudafix"


def test_a_probe_can_be_cancelled():
    control = process.Control()
    threading.Timer(0.1, control.cancel).start()
    captured = process.capture(["sleep", "600"], os.environ, 500, control=control)
    assert (captured.status, captured.timed_out) == (None, False)


def test_children_do_not_inherit_ignored_signals(stream):
    argv = ["grep", "SigIgn", "/proc/self/status"]
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        masks = [stream(*argv)[1].decode(), process.capture(argv, os.environ, 60).stdout]
    finally:
        signal.signal(signal.SIGHUP, previous)
    wanted = sum(1 << number - 1 for number in (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE))
    assert [int(mask.split()[1], 16) & wanted for mask in masks] == [0, 0]


def test_after_kill_9_the_command_dies_and_its_mark_finds_the_rest(tmp_path):
    mark = os.urandom(8).hex()
    program = f"""
import os, pathlib
from cudafix.core.system import process
with process.marked({mark!r}):
    process.stream(["sh", "-c", {FAMILY.replace("env -i", "env")!r}], cwd=pathlib.Path.cwd(),
        environ=os.environ, output=pathlib.Path("output"), control=process.Control())
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as parent:
        in_group, *descendants, leader = family(tmp_path)
        parent.kill()
    wait_for(lambda: not is_running(leader) and not is_running(in_group))
    assert process_tree.end_marked(mark) == ()
    assert not any(map(is_running, descendants))
