"""JSON keys and cause ids may be added, and never lost, renamed or given another type.

Each file in golden/ lists what a release has promised. `PIN=1 pytest` adds what is new to them.
"""

import json
import os
from pathlib import Path

from lab.machines import machine
from lab.user import cudafix_json

from cudafix.core.cluster.record import machine_record

GOLDEN = Path(__file__).with_name("golden")
# Their keys are the user's own names.
FREE_FORM = ("packages", "variables", "tools", "details", "usual")
OLD_DRIVER = b"RuntimeError: The NVIDIA driver on your system is too old (found version 12020).\n"


def shape(value, path=""):
    """One line for each key. A null promises the key alone."""
    yield path
    if value is not None:
        is_number = type(value) in (int, float)
        yield f"{path}: {'number' if is_number else type(value).__name__}"
    if isinstance(value, dict) and not path.endswith(FREE_FORM):
        for key, item in value.items():
            yield from shape(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, dict):
                yield from shape(item, f"{path}[]")


def assert_kept(name, lines):
    file, lines = GOLDEN / f"{name}.txt", set(lines)
    promised = set(file.read_text().splitlines()) if file.exists() else set()
    assert sorted(promised - lines) == []
    if os.environ.get("PIN"):
        typed = {line.partition(":")[0] for line in lines if ":" in line}
        file.write_text("".join(f"{line}\n" for line in sorted(promised | (lines - typed))))
    assert file.exists()


def test_a_diagnosis():
    _, report = cudafix_json("--no-probe", "--log", "-", stdin=OLD_DRIVER)
    assert_kept("diagnosis", shape(report))


def test_a_repair_and_its_history(demo):
    _, report = cudafix_json("--yes", "--", *demo.command)
    assert_kept("repair", shape({**report, "machine": None}))  # this host's differs from the next
    for subcommand in ("env", "report", "history", "undo"):
        assert_kept(subcommand, shape(cudafix_json(subcommand)[1]))


def test_the_machine_record():
    record = machine_record(machine(packages={"torchvision": "0.29.1+cu130"}))
    assert_kept("machine", shape(json.loads(json.dumps(record))))


def test_a_comparison(tmp_path):
    for name, torch in (("a", "2.14.1+cu130"), ("b", "2.14.1+cu130"), ("c", "2.5.1+cpu")):
        report = {"schema": 1, "node": name, "machine": machine_record(machine(torch=torch))}
        (tmp_path / name).write_text(json.dumps({**report, "verdict": "healthy", "findings": []}))
    assert_kept("diff", shape(cudafix_json("diff", "a", "b", "c", cwd=tmp_path)[1]))


def test_the_causes():
    _, document = cudafix_json("explain")
    assert_kept("explain", shape(document))
    assert_kept("cause-ids", (cause["id"] for cause in document["causes"]))
