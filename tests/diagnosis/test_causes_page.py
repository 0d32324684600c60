"""The page of causes names only causes, fixes and staged faults that exist."""

import re
from pathlib import Path

from repairs.harness import all_faults

from cudafix.core.diagnosis.causes import CAUSES

ROOT = Path(__file__).parents[2]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def cause_rows():
    """The heading above each row, its cause, and its other cells."""
    for section in prose(ROOT / "docs/reference/causes.md").split("\n## "):
        heading = section.partition("\n")[0]
        for cause, cells in re.findall(r"(?m)^\| `([^`]+)` \|(.*)\|$", section):
            yield heading, cause, cells.split("|")


def named_in(columns):
    rows = (cells for _, _, cells in cause_rows() if len(cells) == 3)
    return {name for cells in rows for name in quoted("".join(cells[columns]))}


def test_every_cause_has_one_row_under_its_stage():
    listed = sorted((stage, cause) for stage, cause, _ in cause_rows())
    assert listed == sorted((cause.stage, cause.id) for cause in CAUSES.values())


def test_every_fault_named_as_proof_can_be_staged():
    named = named_in(slice(2, 3))
    assert named
    assert named - {fault.name for fault in all_faults()} == set()


def test_every_fix_named_is_in_a_planner():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "fixes").rglob("*.py"))
    named = named_in(slice(0, 2))
    assert named
    assert {fix for fix in named if f'"{fix}"' not in source} == set()
