"""Every row of the table in docs/maintainers/programs.md must be right."""

import runpy
from pathlib import Path

import pytest

TABLE = runpy.run_path(str(Path(__file__).with_name("table.py")))
QUICK = {"plain_gpt", "sb3_ppo"}  # tests/recorder/test_frameworks.py runs the two trainers


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.full) for name in TABLE["PROGRAMS"]]
)
def test_a_program_agrees_with_its_own_timer(name):
    assert not TABLE["main"]([name])


def test_the_docs_have_a_right_row_for_every_program():
    page = Path(__file__).parents[2].joinpath("docs/maintainers/programs.md").read_text()
    rows = {line[3:].partition("]")[0]: line for line in page.splitlines() if line.startswith("| [")}
    assert list(rows) == list(TABLE["PROGRAMS"]) and all(row.endswith("| right |") for row in rows.values())
