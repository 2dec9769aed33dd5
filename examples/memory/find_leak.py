"""Finds what holds on to memory in a training script, mends it, and shows both runs side by side."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

TRAINING = """
import torch
model = torch.nn.Linear(64, 1000)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x, y = torch.randn(256, 64), torch.randint(1000, (256,))
scores = []
while True:
    logits = model(x)
    torch.nn.functional.cross_entropy(logits, y).backward()
    optimizer.step()
    optimizer.zero_grad()
    scores.append(KEPT)
"""


def profile(folder: str, label: str, kept: str) -> dict:
    Path(folder, "train.py").write_text(TRAINING.replace("KEPT", kept))
    command = ["stepscope", "memory", "profile", "--json", "--label", label, "--", sys.executable, "train.py"]
    return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)


with tempfile.TemporaryDirectory() as folder:
    before = profile(folder, "before", "logits.detach()")
    leak = before["findings"][0]
    print(leak["evidence"])
    assert leak["id"] == "memory_leak"
    assert leak["numbers"]["holder"] == "scores"
    assert leak["where"][0]["source"] == "logits = model(x)"

    after = profile(folder, "after", "(logits.argmax(1) == y).sum().item()")
    assert after["indicators"]["between_step_growth_mib"] == 0
    subprocess.run(["stepscope", "memory", "table", before["run_dir"], after["run_dir"]], check=True)
