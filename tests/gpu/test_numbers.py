"""`tensors diverge` and `check` on a real GPU, whose kernels round in their own ways."""

import pytest
from gpu_support import DEVICE, needs_device, needs_gpu, not_simulated
from support import arms, ask, torch_script

pytestmark = [needs_device, not_simulated]

TRAINING = f"""
device, flags = "{DEVICE}", sys.argv[1:]
torch.backends.cuda.matmul.allow_tf32 = "tf32" in flags
layer = nn.TransformerEncoderLayer(128, 4, 256, dropout=0.0, batch_first=True)
model = nn.Sequential(nn.Linear(16, 1024), nn.Unflatten(1, (8, 128)), layer, nn.Flatten())
model = model.extend([nn.Dropout(0.1 * ("drop" in flags)), nn.Linear(1024, 4)]).to(device)
optimizer = torch.optim.AdamW(model.parameters(), 2e-4 if "lr" in flags else 1e-4, fused="fused" in flags)
scaler = torch.amp.GradScaler(device, init_scale=256, enabled="fp16" in flags)
if "stream" in flags:
    torch.rand(1, device=device)
for x, y in DataLoader(data, 64, pin_memory=device == "cuda"):
    with torch.autocast(device, torch.half if "fp16" in flags else torch.bfloat16, "16" in str(flags)):
        loss = nn.functional.cross_entropy(model(x.to(device, non_blocking=True)), y.to(device))
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
"""


def diverge(baseline, candidate, exit_code):
    command = torch_script(TRAINING)
    return ask(
        "tensors", "diverge", *arms(command + baseline.split(), command + candidate.split()), exit_code=exit_code
    )


def test_a_script_matches_itself():
    answer = diverge("drop", "drop", exit_code=0)
    assert answer["status"] == "match" and answer["compared"]["steps"] == 10


@pytest.mark.parametrize(
    ("baseline", "candidate", "phase", "likely"),
    [
        pytest.param("", "tf32", "forward", "rounding", marks=needs_gpu),
        ("", "bf16", "forward", "rounding"),
        ("", "fp16", "forward", "rounding"),
        ("", "fp16 fused", "forward", "rounding"),
        ("", "bf16 lr", "optimizer", "bug"),
        ("drop", "drop stream", "forward", "randomness"),
    ],
)
def test_the_cause_of_a_difference(baseline, candidate, phase, likely):
    first = diverge(baseline, candidate, exit_code=1)["first"]
    assert (first["step"], first["phase"], first["likely"]) == (1, phase, likely), first["reason"]


REHEARSED = f"""
device = "{DEVICE}"
layer = nn.TransformerEncoderLayer(128, 4, 256, dropout=0.1, batch_first=True)
model = nn.Sequential(nn.Linear(16, 1024), nn.Unflatten(1, (8, 128)), layer, nn.Flatten(), nn.Linear(1024, 4))
model.to(device)
optimizer, scaler = torch.optim.AdamW(model.parameters(), 1e-4, fused=True), torch.amp.GradScaler(device)
for epoch in range(4):
    model.train()
    for x, y in DataLoader(data, 16, shuffle=True, pin_memory=device == "cuda", num_workers=1):
        with torch.autocast(device, torch.half):
            scores = model(x.to(device, non_blocking=True)).float()
        size = (scores * ("nan" not in sys.argv)).square().mean().sqrt()
        optimizer.zero_grad()
        scaler.scale(nn.functional.cross_entropy(scores, y.to(device)) + size).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    model.eval()
    with torch.inference_mode():
        print([model(x.to(device)).sum().item() for x in DataLoader(torch.randn(64, 16), 16)])
"""


def test_a_rehearsal_is_clean_or_finds_the_line_of_a_nan_on_autograds_thread():
    answer = ask("check", "--time-budget", 240, command=torch_script(REHEARSED))
    assert answer["status"] == "clean" and {"parameter_not_updated", "softmax_twice"} <= set(answer["checked"])
    (found,) = ask("check", "--time-budget", 240, command=[*torch_script(REHEARSED), "nan"])["findings"]
    assert found["id"] == "non_finite" and found["where"][0]["source"].startswith("size = ")
