"""Faults that people have reported, each as a script with and without it. `# cause` marks the lines to blame.

Each is checked on a stored run, which `scripts/store-sample fault NAME` makes, and on a live one.
"""

import sys

import pytest
from replay import FAULT_WINDOW, FAULTS, diagnosed
from support import finding, profile

CASES = {
    "metric_in_loop": "hot_line",
    "weight_statistics_hook": "hot_line",
    "generator_batches": "hot_line",
    "growing_history": "step_time_drift",
    "periodic_preconditioner": "periodic_stall",
    "kept_activations": "memory_leak",
    "too_many_threads": "thread_oversubscription",
    "metrics_thread": "gil_contention",
    "slow_collate": "cpu_bound_preprocessing",
    "remote_rows": "storage_bound",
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
    "lightning_averaging": "hot_line",
    "lightning_metric": "hot_line",
    "lightning_validation": "evaluation_in_hot_loop",
    "trainer_gc_callback": "gc_pauses",
    "trainer_evaluation": "evaluation_in_hot_loop",
    "trainer_saves": "checkpoint_in_hot_loop",
}
# A stored run cannot show a fault of the recorder, so these, which need its more fragile hooks, always run live.
ALWAYS_LIVE = {
    "fixed_padding",
    "indexed_attention",
    "rebuilt_loader",
    "scalar_reads",
    "slow_collate.fixed",
}


def live_cases(suffix=""):
    return [pytest.param(name, marks=() if name + suffix in ALWAYS_LIVE else pytest.mark.full) for name in CASES]


def profile_fault(name, *flags):
    return profile([sys.executable, str(FAULTS / f"{name}.py"), *flags], *FAULT_WINDOW)


def check_the_cause(name, answer):
    found = finding(answer, CASES[name])
    assert found, answer["findings"]
    if name != "kept_activations":  # whose line only `memory profile` finds
        assert found["where"][0]["source"].endswith("# cause")
    if found["basis"] == "measured":
        assert found in answer["findings"][:2]
    assert answer["expected_gain"]["share"] <= 1


def false_findings(answer):
    """All that is true of a repaired script is that its model is not compiled."""
    return {found["id"] for found in answer["findings"]} - {"no_torch_compile"}


@pytest.mark.parametrize("name", CASES)
def test_the_line_is_named_in_a_stored_run(name):
    answer = diagnosed(name)
    check_the_cause(name, answer)
    assert answer["findings"][0]["id"] == CASES[name]


@pytest.mark.parametrize("name", CASES)
def test_a_stored_run_of_the_repaired_script_has_no_finding(name):
    assert not false_findings(diagnosed(f"{name}.fixed"))


@pytest.mark.parametrize("name", live_cases())
def test_the_line_is_named(name):
    check_the_cause(name, profile_fault(name))


@pytest.mark.parametrize("name", live_cases(".fixed"))
def test_the_repaired_script_is_left_in_peace(name):
    """Other programs can really slow a part of one run. They do not slow the same part of three."""
    always = None
    for _ in range(3):
        found = false_findings(profile_fault(name, "--fixed"))
        assert CASES[name] not in found
        always = found if always is None else always & found
        if not always:
            break
    assert not always


def test_every_script_is_a_case():
    assert {path.stem for path in FAULTS.glob("*.py")} - {"parts"} == set(CASES)
