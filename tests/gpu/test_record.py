"""`record` and `watch` on a device, with what real training has around its steps."""

import re

import pytest
from gpu_support import DEVICE, MODEL, ON_DEVICE, ON_GPU, ROWS, SIMULATED, alone, needs_device, needs_queue
from support import ask, finding, run, torch_script

pytestmark = needs_device


def recorded(text):
    """The report, and the number that the script printed."""
    done = run("record", "--quiet", "--", *torch_script(text))
    assert done.returncode == 0, done.stderr[-2000:]
    answer = ask("diagnose")
    assert answer["device"] == DEVICE and not [limit for limit in answer["limits"] if "switched itself off" in limit]
    return answer, float(done.stdout)


def test_epochs_of_pinned_batches_from_workers():
    """Each epoch's workers are forked while a copy of the losses may be under way."""
    loop = f"""
model.to(device)
optimizer = sgd()
for epoch in range(3):
    for x, y in DataLoader(data, 32, shuffle=True, num_workers=2, pin_memory={ON_GPU}):
        assert not {ON_GPU} or x.is_pinned()
        loss = learn(optimizer, x.to(device, non_blocking=True), y.to(device, non_blocking=True))
        time.sleep(0.04)
print(loss.item())
"""
    answer, last = recorded(ON_DEVICE + loop)
    assert [(epoch["steps"], epoch["samples"]) for epoch in answer["epochs"]] == [(20, 640)] * 3
    assert answer["per_step"]["sync_calls"] == 0 and answer["loss"]["last"] == pytest.approx(last)
    assert finding(answer, "pin_memory_off") is None


@alone
@needs_queue
@pytest.mark.parametrize("kernels", ["foreach", "fused"])
def test_gradscaler_is_no_slow_optimizer_and_its_scale_is_not_in_the_loss(kernels):
    """It reads whether the gradients are finite, unless the optimizer is fused. Its first steps overflow."""
    loop = f"""
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, {kernels}=True)
scaler = torch.amp.GradScaler(device.type, init_scale=2.0**24)
for _ in range(60):
    with torch.autocast("cuda", torch.float16, enabled={ON_GPU}):
        loss = nn.functional.cross_entropy(model(x), y)
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
print(loss.item())
"""
    answer, last = recorded(MODEL + loop)
    assert (answer["steps"]["total"], answer["per_step"]["samples"]) == (60, ROWS)
    assert answer["loss"]["last"] == pytest.approx(last, rel=1e-3)
    assert finding(answer, "slow_optimizer") is None


def test_watch_shows_the_loss_and_the_devices_memory():
    loop = """
import subprocess
for _ in range(50):
    learn(optimizer, x, y)
    time.sleep(0.1)
subprocess.run(["stepscope", "watch"])
"""
    picture = run("record", "--quiet", "--", *torch_script(MODEL + loop)).stdout
    assert re.search(r"step \d+" if SIMULATED else r"step \d+, loss \d", picture), picture  # it has no pinned memory
    assert bool(re.search(r"^GPU memory +[\d.]+ [MG]iB", picture, re.M)) == ON_GPU, picture
