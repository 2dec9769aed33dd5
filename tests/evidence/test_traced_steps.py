"""torch.profiler after the window: live on the CPU, and with generated device traces beside made-up windows."""

import json
from pathlib import Path

import pytest
from made_up import write_manifest, write_trainer
from support import SHORT, ask, finding, profile, run, torch_script
from timeline import ALL_REDUCE, LOADER, Timeline

LOOP = """
optimizer = sgd()
for step, (x, y) in enumerate(forever(DataLoader(data, 16)), 1):
    {also}
    learn(optimizer, x, y)
"""


def test_steps_after_the_window_are_traced_and_the_trace_is_kept():
    also = "assert step > 16 or not torch.autograd._profiler_enabled()"
    answer = profile(torch_script(LOOP.format(also=also)), *SHORT, "--profiler-steps", 3)
    assert answer["steps"]["total"] == 16 and answer["error"] is None
    operators = answer["operators"]
    calls = {
        operator["name"]: operator["count"]
        for operator in ask("trace", operators["trace"], "--top", 99)["ranks"][0]["top_operators"]
    }
    assert operators["steps"] == 3 and calls["aten::addmm"] == 3 * 2 and operators["device_busy_share"] is None
    assert all(calls[operator["name"]] == operator["count"] for operator in operators["top_operators"])
    assert "Top operators in 3 traced steps" in Path(answer["report"]).read_text()
    assert json.loads(Path(operators["trace"]).read_text())["traceEvents"]

    Path(operators["trace"]).unlink()
    again = ask("diagnose")
    assert again["operators"] is None and any("No operators were traced" in limit for limit in again["limits"])


@pytest.mark.parametrize(
    "also, why",
    [
        ("step == 18 and os._exit(3)", "did not get that far"),
        ("step == 1 and (own := torch.profiler.profile()).start()", "a profiler of its own"),
    ],
)
def test_trouble_under_the_profiler_does_not_cost_the_window(also, why):
    answer = profile(torch_script(LOOP.format(also=also)), *SHORT, "--profiler-steps", 5)
    assert answer["error"] is None and answer["steps"]["measured"] == 12 and answer["operators"] is None
    assert any(why in limit for limit in answer["limits"])


def write_rank(phase_ms, body, rank=0, world_size=1, syncs=0):
    facts = {
        "torch": {"device": "cuda"},
        "loader": {"id": 1, "num_workers": 0},
        "trace": {"name": f"{rank}.json", "steps": 5},
        "job": {"rank": rank, "world_size": world_size},
    }
    write_trainer("run", 100 + rank, phase_ms, facts, syncs=syncs)
    Path("run/traces").mkdir(exist_ok=True)
    Timeline().steps(body).save(f"run/traces/{rank}.json")
    write_manifest("run", settings={"profiler_steps": 5})


def measured(answer):
    return {found["id"]: found["score"] for found in answer["findings"] if found["basis"] == "measured"}


def test_a_sync_that_waits_for_a_busy_device_costs_nothing():
    def step(t):
        t.launch("gemm", 9900)
        t.item()

    write_rank({"forward": 0.5, "host_sync": 9.5}, step, syncs=1)
    answer = ask("diagnose", "run")
    assert answer["operators"]["sync_blocked_share"] == 0.95 and answer["operators"]["sync_lost_share"] < 0.01
    assert measured(answer) == {} and answer["verdict"].startswith(
        "The GPU is the bottleneck: it is busy 99% of the time."
    )

    Path("run/traces/0.json").unlink()  # the host's clock alone cannot tell
    answer = ask("diagnose", "run")
    assert measured(answer) == {} and "not checked" in answer["verdict"]


def test_a_sync_costs_the_gap_that_follows_it():
    def step(t):
        t.host("cpu_op", "aten::stack", 2000)
        t.launch("gemm", 8000)
        t.item()

    write_rank({"forward": 2, "host_sync": 8}, step, syncs=1)
    answer = ask("diagnose", "run")
    assert answer["operators"]["device_idle_share"] == pytest.approx(0.2)
    assert measured(answer) == {"host_sync_in_loop": pytest.approx(0.16, abs=0.01)}  # the first step follows no sync
    assert "GPU: busy 80% of the time, by the traced steps" in run("diagnose", "run").stdout


@pytest.mark.parametrize("kernel_ms, lost", [(9.9, None), (4, 0.58)])
def test_data_wait_that_the_device_covers_is_not_lost(kernel_ms, lost):
    def step(t):
        t.host("user_annotation", LOADER, 9000)
        t.launch("gemm", 1000 * kernel_ms)
        t.host("cpu_op", "aten::stack", 990)

    write_rank({"data": 9, "forward": 1}, step)
    answer = ask("diagnose", "run")
    assert answer["phases"]["data"] == 0.9
    assert measured(answer) == ({"dataloader_bound": pytest.approx(lost, abs=0.04)} if lost else {})
    assert not lost or "on the CPU, the phase `data` takes 90%" in answer["findings"][0]["evidence"]


def test_short_gaps_before_launches_are_launch_bound():
    def step(t):
        for _ in range(100):
            t.host("cpu_op", "aten::empty", 190)  # twice as slow as in the window
            t.launch("add", 20)

    write_rank({"forward": 4, "backward": 6}, step)
    found = finding(ask("diagnose", "run"), "launch_bound")
    assert found["score"] == pytest.approx(0.8) and found["numbers"]["launches_per_step"] == 100


def test_the_straggler_is_the_device_that_does_not_wait_in_collectives():
    for rank, compute_ms in enumerate([4, 9.5, 4]):

        def step(t, compute_ms=compute_ms):
            t.launch("gemm", 1000 * compute_ms)
            t.launch(ALL_REDUCE, 1000 * (10 - compute_ms))
            t.item()

        write_rank({"forward": 0.5, "host_sync": 9.5}, step, rank, 3, syncs=1)  # the hosts cannot be told apart
    answer = ask("diagnose", "run")
    assert measured(answer) == {"straggler_rank": pytest.approx(0.55, abs=0.01)}
    assert answer["findings"][0]["numbers"]["rank"] == 1
