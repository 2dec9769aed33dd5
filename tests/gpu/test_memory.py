"""CUDA's real allocator, against PyTorch's own counters."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
from gpu_support import (
    BUSY,
    DEVICE,
    MODEL,
    ON_DEVICE,
    ON_GPU,
    ROWS,
    WIDTH,
    alone,
    needs,
    needs_device,
    needs_gpu,
    not_simulated,
)
from stepscope import memory
from stepscope.monitor import get_memory_stats
from support import ask, finding, output_of, script, torch_script

pytestmark = [needs_device, not_simulated]
MIB = 1 << 20

SCENE = """
    import json, torch
    from stepscope.memory import MemoryRecorder
    MIB = 1 << 20
    def take(size):
        return torch.empty(size, dtype=torch.uint8, device="cuda")
    counters, side = {}, torch.cuda.Stream()
    torch.cuda.memory._record_memory_history(stacks="python")
    with MemoryRecorder(bundle_dir="bundle") as recorder:
        def point(label):
            recorder.record_point(label)
            counters[label] = torch.cuda.memory_stats()
        early = take(3 * MIB + 1)
        point("start")
        kept = torch.empty(5 * MIB, dtype=torch.uint8, device="cuda")
        torch.empty(64 * MIB, dtype=torch.uint8, device="cuda")
        point("step")
        shared = take(2 * MIB)
        shared.record_stream(side)
        del shared
        point("streams")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            inside = take(7 * MIB).zero_()
        point("graph")
        try:
            take(1 << 40)
        except torch.OutOfMemoryError:
            point("refused")
    torch.cuda.memory._dump_snapshot("snapshot.pickle")
    open("counters.json", "w").write(json.dumps(counters))
"""


@needs_gpu
@pytest.mark.parametrize("expandable", [False, True])
def test_points_pools_lifetimes_and_the_snapshot(expandable):
    environment = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": f"expandable_segments:{expandable}"}
    subprocess.run(script(SCENE), env=environment, check=True)
    counters, recorded = json.loads(Path("counters.json").read_text()), memory.MemoryRun.load("bundle")
    for label, theirs in counters.items():
        ours = recorded[label].allocator_scope_stats["all"]
        for key in "reserved_bytes", "allocated_bytes", "active_bytes", "requested_bytes":
            assert getattr(ours, key) == theirs[f"{key}.all.current"], (label, key)
        assert ours.expandable_reserved_bytes == ours.reserved_bytes * expandable
        assert recorded[label].device_memory[0].residual_bytes > 100 * MIB  # the context
    assert recorded["streams"].allocator_scope_stats["all"].awaiting_free_bytes == 2 * MIB
    assert recorded["graph"].allocator_scope_stats["private"].requested_bytes == 7 * MIB

    kept, temporary = recorded.lifetimes(memory.MemoryLifetimeSelection.born_between("start", "step")).cohorts
    assert (kept.where, kept.end_active_bytes) == ("train.py:15 <module>", 5 * MIB)
    assert (temporary.peak_active_bytes, temporary.event_owner_peak_bytes) == (0, 64 * MIB)

    summary = ask("memory", "summary", "snapshot.pickle")
    assert summary["history"]["peak_requested_bytes"] == counters["refused"]["requested_bytes.all.peak"]
    assert summary["out_of_memory"][0]["requested_bytes"] == 1 << 40 and summary["findings"] == []


def test_memory_profile_finds_adams_state():
    answer = ask(
        "memory", "profile", command=torch_script(BUSY.replace("sgd()", "torch.optim.Adam(model.parameters())"))
    )
    (rank,) = answer["rank_reports"]
    state_mib = 2 * 4 * 2 * (WIDTH + 1) * WIDTH / MIB
    workspace_mib = 80 * ON_GPU  # cuBLAS takes its own in the first step
    assert answer["preset"] == DEVICE
    assert 0.99 * state_mib <= rank["indicators"]["first_step_persistent_change_mib"] <= 1.1 * state_mib + workspace_mib
    assert abs(rank["indicators"]["between_step_growth_mib"]) < 1


LEAKS = """
history = []
while True:
    learn(optimizer, x, y)
    history.append(x * 2)
"""


def test_a_leak_has_its_line_its_holder_and_its_size():
    leak = finding(ask("memory", "profile", "--steps", 20, command=torch_script(MODEL + LEAKS)), "memory_leak")
    assert leak["numbers"]["holder"] == "history" and leak["where"][0]["source"] == "history.append(x * 2)"
    assert leak["numbers"]["growth_mib_per_step"] == pytest.approx(4 * ROWS * WIDTH / MIB, rel=0.01)


def test_an_evaluation_that_makes_the_peak_is_blamed_on_its_batch():
    loop = """
model = nn.Sequential(nn.Linear(16, 2**16), nn.ReLU(), nn.Linear(2**16, 4)).to(device)
optimizer, held_out = sgd(), DataLoader(data, 640)
for step, (x, y) in enumerate(forever(DataLoader(data, 8))):
    learn(optimizer, x.to(device), y.to(device))
    if step % 5 == 4:
        with torch.no_grad():
            print(sum(model.eval()(x.to(device)).sum() for x, _ in held_out))
        model.train()
"""
    answer = ask("memory", "profile", "--steps", 12, command=torch_script(ON_DEVICE + loop))
    assert finding(answer, "evaluation_peak")["numbers"]["batch_size"] == 640
    assert answer["peak"]["parts_mib"]["evaluation"] == pytest.approx(2 * 640 * 4 * 2**16 / MIB, rel=0.25)


def test_a_tensor_that_no_step_touches_is_named():
    spare = f"checkpoint = {{'layer.weight': torch.ones({4 * WIDTH}, {max(WIDTH, 1024)}, device=device)}}\n"
    found = finding(ask("memory", "profile", command=torch_script(ON_DEVICE + spare + BUSY)), "unused_tensors")
    assert found["numbers"]["holder"] == "checkpoint"


@needs_gpu
def test_a_script_that_runs_out_of_memory_gets_its_report():
    limit = "torch.cuda.set_per_process_memory_fraction((3 << 29) / torch.cuda.mem_get_info()[1])"
    answer = ask("memory", "profile", command=torch_script(MODEL + limit + LEAKS), exit_code=1)
    assert "OutOfMemoryError" in output_of(answer, "stderr")
    assert answer["findings"][0]["numbers"]["holder"] == "history"


@needs_gpu
def test_the_monitors_figures_are_pytorchs():
    kept = torch.empty(48 * MIB, dtype=torch.uint8, device="cuda")
    figures = get_memory_stats()
    assert figures["torch_memory_mb"] * MIB == torch.cuda.memory_allocated() >= kept.nbytes
    assert figures["torch_reserved_mb"] * MIB == torch.cuda.memory_reserved()
    assert figures["torch_peak_mb"] * MIB == torch.cuda.max_memory_allocated()


@pytest.mark.parametrize("checkpointed", [False, True])
def test_the_modules_keep_what_a_forward_pass_adds(checkpointed):
    loop = f"""
from torch.utils.checkpoint import checkpoint
from stepscope._native import allocations
allocated = torch.cuda.memory_allocated if {ON_GPU} else lambda: allocations.counters()[0]
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(256, 4, 1024, 0.0, batch_first=True) for _ in range(4))
    def forward(self, x):
        for at, layer in enumerate(self.layers):
            x = checkpoint(layer, x, use_reentrant=False) if {checkpointed} and at == 2 else layer(x)
        return x.mean()
model, x = Model().to(device), torch.randn({64 if ON_GPU else 4}, 256, 256, device=device)
optimizer = sgd()
while True:
    before = allocated()
    with torch.autocast(device.type, torch.bfloat16, enabled={ON_GPU}):
        loss = model(x)
    print(allocated() - before + x.nbytes * {not ON_GPU}, flush=True)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"""
    answer = ask("memory", "profile", "--steps", 4, command=torch_script(ON_DEVICE + loop))
    kept = {row["name"]: row["activation_mib"] for row in answer["modules"]}
    assert kept[""] == pytest.approx(int(output_of(answer).split()[2]) / MIB, rel=0.05)
    assert kept["layers.2"] / kept["layers.1"] == pytest.approx(0.1 if checkpointed else 1, abs=0.1)


@alone
@needs_gpu
@needs("torchvision")
def test_the_largest_batch_fits_and_nearly_fills():
    """The allocator is held to what the context leaves of the capacity."""
    loop = """
from torchvision.models import resnet50
model, batch = resnet50(num_classes=4).to(device), int(sys.argv[1])
free, total = torch.cuda.mem_get_info()
torch.cuda.set_per_process_memory_fraction((8 * 2**30 - (total - free - torch.cuda.memory_reserved())) / total)
optimizer = torch.optim.AdamW(model.parameters())
while True:
    with torch.autocast("cuda", torch.bfloat16):
        loss = nn.functional.cross_entropy(model(torch.randn(batch, 3, 224, 224, device=device)), Y[:batch].cuda())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"""
    command = torch_script(ON_DEVICE + loop)
    scaling = ask("memory", "profile", "--steps", 6, "--capacity", "8GiB", command=[*command, "33"])["scaling"]
    answer = ask("memory", "profile", "--steps", 6, command=[*command, scaling["largest_batch"]])
    assert answer["indicators"]["maximum_peak_allocated_mib"] >= 0.95 * scaling["usable_mib"]
