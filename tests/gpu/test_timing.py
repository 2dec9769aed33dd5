"""Times and readings on a real GPU, which must be otherwise idle."""

import shlex
import shutil
import subprocess

import pytest
import stepscope
import torch
from gpu_support import BUSY, DEVICE, MODEL, ON_GPU, WIDTH, needs_device, needs_gpu
from stepscope.monitor import PerformanceMonitor
from support import ask, finding, output_of, profile, torch_script, two_ranks

pytestmark = needs_device
needs_nvidia = pytest.mark.skipif(not ON_GPU or not shutil.which("nvidia-smi"), reason="needs a GPU and nvidia-smi")

STARVED = MODEL + "while True:\n    learn(optimizer, x[:8], y[:8])\n    time.sleep(0.05)\n"
STEADY = ("--warmup-steps", 5, "--steps", 20, "--seconds", 4)


def nvidia_smi(uuid, *fields):
    query = ["nvidia-smi", f"--id={uuid}", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    return subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip().split(", ")


def test_a_read_in_the_loop_is_counted_and_the_loss_is_the_scripts():
    answer = profile(torch_script(MODEL + "while True:\n    print(learn(optimizer, x, y).item(), flush=True)\n"))
    losses = [float(line) for line in output_of(answer).split()[:16]]
    assert answer["device"] == DEVICE and answer["per_step"]["sync_calls"] == ON_GPU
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


def test_compare_sees_device_work_that_the_host_does_not_wait_for():
    extra = "    with torch.no_grad():\n        for _ in range(int(sys.argv[1])):\n            model(x)\n"
    command = shlex.join(torch_script(BUSY + extra))
    answer = ask("compare", "--baseline", f"{command} 6", "--candidate", f"{command} 0", "--repeats", 4, "--steps", 20)
    assert answer["ratio"]["point"] > 1.5 and answer["loss_check"]["status"] in ("identical", "within tolerance")


@needs_gpu
def test_fix_proves_a_lower_precision():
    loop = """
def train():
    while True:
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
train()
"""
    answer = ask("fix", "--budget", 1, "--repeats", 4, "--seconds", 1, command=torch_script(MODEL + loop))
    assert answer["proven"]["candidate"] in ("amp", "tf32") and answer["proven"]["ratio"]["low"] > 1.5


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


def test_profile_model_finds_a_loop_over_the_batch():
    class RowByRow(torch.nn.Linear):
        def forward(self, batch):
            return torch.stack([torch.nn.functional.linear(batch[i], self.weight) for i in range(len(batch))])

    model = RowByRow(8, 8).to(DEVICE)
    before = model.weight.clone()
    answer = stepscope.profile_model(model, lambda: torch.randn(32, 8, device=DEVICE), steps=5, device=DEVICE)
    assert "python_batch_loop" in answer["diagnosis"]["bottlenecks"]
    assert torch.equal(model.weight, before) and model.weight.grad is None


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
