"""Times and readings on a real GPU, which must be otherwise idle."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import stepscope
import torch
from gpu_support import BUSY, DEVICE, HAS_QUEUE, MODEL, ON_GPU, WIDTH, alone, needs_device, needs_gpu, not_simulated
from stepscope.monitor import PerformanceMonitor
from support import ask, finding, output_of, profile, torch_script, two_ranks

pytestmark = [needs_device, alone]
needs_nvidia = pytest.mark.skipif(not ON_GPU or not shutil.which("nvidia-smi"), reason="needs a GPU and nvidia-smi")

STARVED = MODEL + "while True:\n    learn(optimizer, x[:8], y[:8])\n    time.sleep(0.05)\n"
STEADY = ("--warmup-steps", 5, "--steps", 20, "--seconds", 4)


def nvidia_smi(uuid, *fields):
    query = ["nvidia-smi", f"--id={uuid}", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    return subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip().split(", ")


def test_a_read_in_the_loop_is_counted_and_the_loss_is_the_scripts():
    answer = profile(torch_script(MODEL + "while True:\n    print(learn(optimizer, x, y).item(), flush=True)\n"))
    losses = [float(line) for line in output_of(answer).split()[:16]]
    assert answer["device"] == DEVICE and answer["per_step"]["sync_calls"] == HAS_QUEUE
    assert answer["loss"]["first"] == pytest.approx(losses[0])
    if ON_GPU:
        assert answer["phases"]["host_sync"] > 0.3
        assert answer["device_memory"]["peak_allocated_max"] > 4 * 4 * WIDTH**2


def test_a_loop_without_reads_has_no_sync_and_still_a_loss():
    answer = profile(torch_script(BUSY))
    assert answer["per_step"]["sync_calls"] == 0 and finding(answer, "host_sync_in_loop") is None
    assert 0 < answer["loss"]["last"] < answer["loss"]["first"]


@needs_nvidia
def test_readings_agree_with_nvidia_smi():
    answer = profile(torch_script(BUSY), *STEADY)
    (gpu,) = answer["gpus"]
    assert gpu["found_by"] in ("trainer", "process") and gpu["n_samples"] >= 4
    if gpu["mig"]:
        pytest.skip("nvidia-smi's queries describe whole GPUs")
    fields = ("index", "name", "driver_version", "memory.total", "enforced.power.limit", "clocks.max.sm")
    index, name, driver, total_mib, limit_w, limit_mhz = nvidia_smi(gpu["uuid"], *fields)
    assert (gpu["index"], gpu["name"], gpu["driver"]) == (int(index), name, driver)
    assert gpu["mem_total_mib"] == pytest.approx(float(total_mib), abs=1) and gpu["clock_limit_mhz"] == int(limit_mhz)
    assert gpu["power_limit_w"] == (None if "N/A" in limit_w else pytest.approx(float(limit_w), abs=0.01))
    assert gpu["util_pct_mean"] > 80 and 0 < gpu["clock_mhz_mean"] <= gpu["clock_limit_mhz"]
    assert answer["device_memory"]["reserved_max"] / 2**20 < gpu["mem_used_mib_max"] <= gpu["mem_total_mib"]


@needs_nvidia
def test_the_last_gpu_is_found_by_its_uuid_and_seen_to_be_idle():
    uuid = f"GPU-{torch.cuda.get_device_properties(torch.cuda.device_count() - 1).uuid}"
    if "MIG-" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=True).stdout:
        pytest.skip("a MIG instance has no utilisation")
    (gpu,) = profile([f"CUDA_VISIBLE_DEVICES={uuid}", *torch_script(STARVED)], *STEADY)["gpus"]
    assert gpu["uuid"] == uuid and gpu["util_pct_mean"] < 30


@not_simulated
@pytest.mark.parametrize(
    ("loop", "key"), [(BUSY, "device_busy_share"), (STARVED, "device_idle_share")], ids=["busy", "idle"]
)
def test_traced_steps_show_the_devices_side(loop, key):
    operators = profile(torch_script(loop), "--warmup-steps", 4, "--steps", 12, "--seconds", 0, "--profiler-steps", 5)[
        "operators"
    ]
    assert {"device_busy_share", "device_idle_share", "top_kernels"} <= operators.keys()
    if ON_GPU:
        assert operators[key] > 0.7 and operators["top_kernels"][0]["total_us"] > 0
        assert operators["device_busy_share"] + operators["device_idle_share"] == pytest.approx(1, abs=0.01)


@not_simulated
def test_trace_reads_what_this_pytorch_writes():
    loop = """
learn(optimizer, x, y).item()
with torch.profiler.profile() as profiler:
    for _ in range(3):
        learn(optimizer, x, y).item()
profiler.export_chrome_trace("steps.json")
"""
    subprocess.run(torch_script(MODEL + loop), check=True)
    events = json.loads(Path("steps.json").read_text())["traceEvents"]
    kernels_us = [event["dur"] for event in events if event.get("cat") == "kernel"]
    (rank,) = ask("trace", "steps.json")["ranks"]
    assert bool(kernels_us) == ON_GPU and rank["kernel_count"] == len(kernels_us)
    assert rank["kernel_us"] == pytest.approx(sum(kernels_us), rel=1e-3)


@needs_gpu
def test_a_span_that_waits_takes_as_long_as_the_device():
    monitor, (start, end) = PerformanceMonitor(), (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(1)
    with monitor.measure("launch") as launch:
        torch.cuda._sleep(400_000_000)
    with monitor.measure("work", wait=True) as work:
        start.record()
        torch.cuda._sleep(400_000_000)
        end.record()
    assert work.seconds == pytest.approx(start.elapsed_time(end) / 1e3, rel=0.05) and launch.seconds < work.seconds / 10


@not_simulated
def test_profile_model_finds_a_loop_over_the_batch():
    class RowByRow(torch.nn.Linear):
        def forward(self, batch):
            return torch.stack([torch.nn.functional.linear(batch[i], self.weight) for i in range(len(batch))])

    model = RowByRow(8, 8).to(DEVICE)
    before = model.weight.clone()
    answer = stepscope.profile_model(model, lambda: torch.randn(32, 8, device=DEVICE), steps=5, device=DEVICE)
    assert "python_batch_loop" in answer["diagnosis"]["bottlenecks"]
    assert torch.equal(model.weight, before) and model.weight.grad is None


@not_simulated
@pytest.mark.skipif(ON_GPU and torch.cuda.device_count() < 2, reason="NCCL needs a GPU for each of two ranks")
def test_of_two_ranks_the_late_one_is_named(monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    loop = f"""
torch.distributed.init_process_group("{"nccl" if ON_GPU else "gloo"}")
model = nn.parallel.DistributedDataParallel(model)
def dawdle():
    time.sleep(0.3 * torch.distributed.get_rank())
while True:
    dawdle()
    learn(optimizer, x, y).item()
"""
    answer = profile(two_ranks(torch_script(MODEL + loop)))
    assert [rank["rank"] for rank in answer["ranks"]] == [0, 1]
    found = finding(answer, "straggler_rank")
    assert found["numbers"]["rank"] == 1 and found["where"][0]["function"] == "dawdle"
    if ON_GPU and not torch.version.hip:
        assert len({gpu["uuid"] for gpu in answer["gpus"] if gpu["found_by"] == "trainer"}) == 2


@needs_gpu
def test_a_thread_that_keeps_the_gil_starves_the_device():
    loop = """
import threading
def spin():
    while True: pass
threading.Thread(target=spin, daemon=True).start()
while True:
    learn(optimizer, x[:8], y[:8])
"""
    first = profile(torch_script(MODEL + loop))["findings"][0]
    assert (first["id"], first["where"][0]["function"]) == ("gil_contention", "spin") and first["score"] > 0.7
