"""On a real GPU, a script runs as it does alone."""

import json
from pathlib import Path

import pytest
from differential import check
from gpu_support import DEVICE, MODEL, ON_GPU, needs, needs_device, needs_gpu, needs_queue, not_simulated
from support import output_of, profile, run, torch_script

pytestmark = needs_device


@pytest.mark.limit(150)
@pytest.mark.parametrize(
    "name",
    [
        pytest.param("only_cuda", marks=[needs_gpu, needs("triton")]),
        pytest.param("compiled", marks=needs(*["triton"] * ON_GPU)),
        pytest.param("hugging_face", marks=needs("transformers", "accelerate")),
        pytest.param("lightning_fit", marks=needs("lightning")),
        "distributed_tensors",
        "pytorch_parts",
        "lookups",
        pytest.param("transforms_v2", marks=needs("torchvision")),
    ],
)
@needs("numpy")
def test_every_bit_is_the_same(name, monkeypatch):
    for variable, value in {"WANDB_MODE": "offline", "PYTHONHASHSEED": "0", "NCCL_SOCKET_IFNAME": "lo"}.items():
        monkeypatch.setenv(variable, value)
    check([f"{name}.py"], DEVICE, 8, exit_code=15 * (name == "pytorch_parts"))


@needs_queue
def test_record_never_waits_for_the_device():
    """The device is given many seconds of work, so any wait shows."""
    loop = f"""
for _ in range(3):
    learn(optimizer, x[:8], y[:8])
{"torch.cuda._sleep(20_000_000_000)" if ON_GPU else "queued.ends = queued.collections.deque([0.0]); queued.launch(10)"}
done = torch.get_device_module(device).Event()
done.record()
losses = []
for _ in range(12):
    losses.append(learn(optimizer, x[:8], y[:8]).detach())
    time.sleep(0.4)
print(done.query(), losses[-1].item())
"""
    finished, last = run("record", "--quiet", "--", *torch_script(MODEL + loop)).stdout.split()
    (report,) = Path(".stepscope/runs").glob("*/report.json")
    assert finished == "False" and json.loads(report.read_text())["loss"]["last"] == pytest.approx(float(last))


@not_simulated
@needs("safetensors", "numpy")
def test_checkpoints_from_the_device_go_to_the_overlay():
    loop = """
from safetensors.torch import load_file, save_file
model = nn.Linear(x.shape[1], 4).to(device)
optimizer = sgd()
while True:
    learn(optimizer, x, y)
    torch.save(model.state_dict(), "model.pt")
    save_file(model.state_dict(), "model.safetensors")
    print(load_file("model.safetensors", str(device))["bias"].equal(torch.load("model.pt")["bias"]), flush=True)
"""
    files = [Path("model.pt"), Path("model.safetensors")]
    for file in files:
        file.write_text("days of work")
    assert set(output_of(profile(torch_script(MODEL + loop))).split()) == {"True"}
    assert [file.read_text() for file in files] == ["days of work"] * 2
