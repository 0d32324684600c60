"""Damaged journals, made from a real one."""

import json
from pathlib import Path

from cudafix.core.changes import history
from cudafix.core.changes.run_log import JOURNAL_NAME, runs_folder

FORMAT_1 = Path(__file__).parents[1] / "changes" / "format_1"
_ODD_VALUES = (None, True, -1, 7, 10**30, 1e308, "", "\0", "\ud800", "/" + "x" * 5000, [], [[]], {})
_RARE_ENTRIES = [b'{"entry": "%s"}\n' % name for name in (b"UndoBegan", b"UndoEnded", b"Pruned")]


def mutated(random):
    lines = (FORMAT_1 / JOURNAL_NAME).read_bytes().splitlines(keepends=True)
    for _ in range(random.choice((1, 1, 2, 5))):
        index = random.randrange(len(lines))
        lines[index] = random.choice(_MUTATIONS)(random, lines[index], lines)
    return b"".join(lines)


def read_like_history(content):
    """The states in which `cudafix history` and the next start would find this journal."""
    folder = runs_folder() / "fuzzed"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / JOURNAL_NAME).write_bytes(content)
    return {run.state for run in (*history.list_runs(), *history.interrupted_runs(Path("/ENV")))}


def _odd_field(random, line, _):
    try:
        fields = dict(json.loads(line))
        name = random.choice(list(fields))
        of_its_type = [value for value in _ODD_VALUES if type(value) is type(fields[name])]
        fields[name] = random.choice(random.choice((of_its_type, _ODD_VALUES)))
    except (ValueError, TypeError, IndexError, RecursionError):
        return line
    return json.dumps(fields).encode() + b"\n"


def _odd_bytes(random, line, _):
    at = random.randint(0, len(line))
    return line[:at] + random.randbytes(random.randint(0, 3)) + line[at + random.randint(0, 3) :]


_MUTATIONS = (
    _odd_field,
    _odd_field,
    lambda random, line, lines: random.choice(_RARE_ENTRIES) + line,
    _odd_bytes,
    lambda random, line, lines: b"",
    lambda random, line, lines: line[: random.randint(0, len(line))],
    lambda random, line, lines: line + random.choice(lines),
    lambda random, line, lines: random.choice((b"[", b"9", b'{"a":')) * 5000 + line,
)
