"""`compare` and `fix` on a device."""

from pathlib import Path

import pytest
from gpu_support import BUSY, MODEL, ON_DEVICE, alone, needs_device, needs_gpu, not_simulated
from support import arms, ask, torch_script

pytestmark = [needs_device, pytest.mark.limit(120)]
BRIEFLY = ("--repeats", 2, "--steps", 10, "--seconds", 0.5, "--look-ahead", 0)


@alone
def test_compare_sees_device_work_that_the_host_does_not_wait_for():
    extra = "    with torch.no_grad():\n        for _ in range(int(sys.argv[1])):\n            model(x)\n"
    command = torch_script(BUSY + extra)
    answer = ask("compare", *arms([*command, "6"], [*command, "0"]), *BRIEFLY)
    assert answer["ratio"]["point"] > 1.5 and answer["loss_check"]["status"] in ("identical", "within tolerance")
    assert answer["first_step_check"]["status"] == "identical"
    assert answer["start"] == "forked", answer["start_reason"]


@alone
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
    answer = ask("fix", "--budget", 1, *BRIEFLY, "--repeats", 3, command=torch_script(MODEL + loop))
    assert answer["proven"]["candidate"] in ("amp", "tf32") and answer["proven"]["ratio"]["low"] > 1.5


def test_fix_feeds_a_starved_device():
    loop = """
class Remote(TensorDataset):
    def __getitem__(self, i):
        time.sleep(0.02)
        return super().__getitem__(i)
model.to(device)
optimizer = sgd()
loader = DataLoader(Remote(X, Y), 4)
for x, y in forever(loader):
    learn(optimizer, x.to(device), y.to(device))
"""
    answer = ask("fix", "--budget", 1, *BRIEFLY, "--repeats", 3, command=torch_script(ON_DEVICE + loop))
    (tried,) = answer["candidates"]
    assert tried["candidate"] == "dataloader_workers" and tried["ratio"]["point"] > 1.2, tried
    assert tried["loss_check"]["status"] == "identical" and "num_workers" not in Path("train.py").read_text()


@not_simulated
@pytest.mark.parametrize(("change", "status"), [("bfloat16", "rounding"), ("bug", "different")])
def test_the_first_step_tells_the_devices_rounding_from_a_bug(change, status):
    loop = """
layer = nn.TransformerEncoderLayer(128, 4, 256, dropout=0.0, batch_first=True)
model = nn.Sequential(nn.Linear(16, 1024), nn.Unflatten(1, (8, 128)), layer, nn.Flatten(), nn.Linear(1024, 4))
layer.norm_first, optimizer = "bug" in sys.argv, torch.optim.SGD(model.to(device).parameters(), lr=0.001)
for x, y in forever(DataLoader(data, 64)):
    with torch.autocast(device.type, torch.bfloat16, enabled="bfloat16" in sys.argv):
        loss = nn.functional.cross_entropy(model(x.to(device)), y.to(device))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
    command = torch_script(ON_DEVICE + loop)
    check = ask("compare", *arms(command, [*command, change]), *BRIEFLY)["first_step_check"]
    assert check["status"] == status, check


@alone
@needs_gpu
def test_arms_that_do_not_fit_together_run_in_turn():
    ballast = "ballast = torch.empty(torch.cuda.mem_get_info()[1] * 11 // 20, dtype=torch.uint8, device=device)\n"
    command = torch_script(ON_DEVICE + ballast + BUSY)
    answer = ask("compare", *arms(command, command), *BRIEFLY)
    assert answer["protocol"] == "whole-runs" and "memory" in answer["protocol_reason"]
    assert answer["ratio"]["point"] == pytest.approx(1, abs=0.1)


@needs_gpu
def test_fix_pins_a_batch_and_copies_it_without_waiting():
    loop = """
torch.set_float32_matmul_precision("high")
model, images = nn.Linear(2**18, 4).to(device), [(torch.randn(16, 2**18), Y[:16])] * 999
optimizer = sgd()
loader = DataLoader(images, None, num_workers=4)
for x, y in forever(loader):
    x, y = x.to(device), y.to(device)
    with torch.autocast("cuda", torch.bfloat16):
        loss = nn.functional.cross_entropy(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
    answer = ask("fix", "--budget", 2, *BRIEFLY, command=torch_script(ON_DEVICE + loop))
    (tried,) = (each for each in answer["candidates"] if each["candidate"] == "pin_memory")
    assert "non_blocking" in tried["describe"] and tried["loss_check"]["status"] == "identical", tried


@alone
@needs_gpu
def test_fix_fuses_attention():
    loop = """
class Attention(nn.Linear):
    def forward(self, x):
        q, k, v = super().forward(x).unflatten(-1, (3, 8, 64)).permute(2, 0, 3, 1, 4)
        weights = (q @ k.transpose(-2, -1) / 8).softmax(-1)
        return nn.functional.dropout(weights, 0.1, self.training) @ v
model, x = Attention(512, 1536).to(device), torch.randn(8, 2048, 512, device=device)
optimizer = sgd()
while True:
    with torch.autocast("cuda", torch.bfloat16):
        loss = (model(x).float() - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
    answer = ask("fix", "--budget", 1, *BRIEFLY, "--repeats", 3, command=torch_script(ON_DEVICE + loop))
    assert answer["proven"]["candidate"] == "fused_attention" and answer["proven"]["ratio"]["low"] > 1.5, answer
