"""Every stored run gives exactly the findings that runs/expected.txt lists.

After changing a rule on purpose, run `scripts/store-sample expect` and read the diff.
"""

import pytest
from replay import described, diagnosed, expected, run_names
from support import ROOT

# test_h100.py replays the rules for CUDA. No stored run has these, which test_rules.c checks on made-up evidence.
ON_THE_H100 = {
    "cudnn_benchmark_off",
    "grad_accumulation_small_micro_batch",
    "no_mixed_precision",
    "pin_memory_off",
    "small_batch",
    "tf32_off",
}
MADE_UP_ONLY = {"cpu_with_accelerator_available", "launch_bound", "non_finite"}


@pytest.mark.parametrize("name", run_names())
def test_the_findings_are_as_expected(name: str) -> None:
    assert described(diagnosed(name)) == expected()[name]


def test_every_expectation_has_its_run() -> None:
    assert list(expected()) == run_names()


def test_every_rule_of_profile_has_a_stored_run() -> None:
    entries = (ROOT / "docs/reference/findings.md").read_text().split("\n### `")[1:]
    documented = {entry.split("`")[0] for entry in entries if "\nReported by `profile`" in entry}
    replayed = {line.split()[0] for lines in expected().values() for line in lines}
    assert documented - replayed == ON_THE_H100 | MADE_UP_ONLY
