"""Faults that people have reported, each as a script with and without it. `# cause` marks the lines to blame."""

import sys
from pathlib import Path

import pytest
from support import finding, profile

FAULTS = Path(__file__).parent / "faults"
CASES = {
    "metric_in_loop": "hot_line",
    "weight_statistics_hook": "hot_line",
    "generator_batches": "hot_line",
    "growing_history": "step_time_drift",
    "slow_collate": "cpu_bound_preprocessing",
    "rebuilt_loader": "worker_restart",
    "fixed_padding": "padding_waste",
    "indexed_attention": "python_batch_loop",
    "large_heap": "gc_pauses",
    "histogram_logging": "logging_in_hot_loop",
    "safetensors_saves": "checkpoint_in_hot_loop",
    "many_small_tensors": "slow_optimizer",
    "varying_lengths": "recompiles",
    "scalar_reads": "graph_breaks",
    "discarded_compile": "compile_not_running",
    "emptied_cache": "empty_cache_in_loop",
    "lightning_anomaly": "debug_mode_on",
    "lightning_callback": "hot_line",
    "lightning_validation": "evaluation_in_hot_loop",
    "trainer_gc_callback": "gc_pauses",
    "trainer_saves": "checkpoint_in_hot_loop",
}
PARAMETERS = [
    pytest.param(name, wanted, id=name, marks=[pytest.mark.full] if name.startswith(("lightning", "trainer")) else [])
    for name, wanted in CASES.items()
]


def profile_fault(name, *flags):
    return profile(
        [sys.executable, str(FAULTS / f"{name}.py"), *flags], "--steps", 30, "--seconds", 1.5, "--profiler-steps", 0
    )


@pytest.mark.parametrize("name, wanted", PARAMETERS)
def test_the_line_is_named(name, wanted):
    answer = profile_fault(name)
    found = finding(answer, wanted)
    assert found, answer["findings"]
    assert found["where"][0]["source"].endswith("# cause")
    if found["basis"] == "measured":
        assert found in answer["findings"][:2]
    assert answer["expected_gain"]["share"] <= 1


@pytest.mark.parametrize("name, wanted", PARAMETERS)
def test_the_repaired_script_is_left_in_peace(name, wanted):
    answer = profile_fault(name, "--fixed")
    assert finding(answer, wanted) is None
    assert [found["id"] for found in answer["findings"] if found["basis"] == "measured" and found["score"] > 0.4] == []


def test_every_script_is_a_case():
    assert {path.stem for path in FAULTS.glob("*.py")} - {"parts"} == set(CASES)
