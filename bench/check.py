"""What a rehearsal costs a step, and whether a longer epoch makes `check` take longer.

The target is that an epoch a hundred times as long takes under twice the time.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRIALS, TARGET = 3, 2

TRAINING = """
import sys, time, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
torch.set_num_threads(1)
kind, rows = sys.argv[1], int(sys.argv[2])
encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 512, batch_first=True), 2)
middle = [nn.Unflatten(1, (16, 128)), encoder, nn.Flatten()] if kind == "transformer" else [nn.ReLU()]
width = 2048 if kind == "transformer" else 64
model = nn.Sequential(nn.Linear(16, width), *middle, nn.Linear(width, 4))
optimizer = torch.optim.AdamW(model.parameters())
def data(count):
    return TensorDataset(torch.randn(count, 16), torch.randint(4, (count,)))
def learn(x, y):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
if not rows:
    x, y = data(32).tensors
    for _ in range(150):
        began = time.perf_counter()
        learn(x, y)
        print(time.perf_counter() - began)
    sys.exit()
training, validation = DataLoader(data(rows), 32, shuffle=True), DataLoader(data(640), 32)
for _ in range(3):
    model.train()
    for batch in training:
        learn(*batch)
    model.eval()
    with torch.no_grad():
        for x, _ in validation:
            model(x)
"""


def check(*arguments: str) -> tuple[float, str]:
    """Its wall seconds, and what the script printed."""
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        words = ["stepscope", "check", "--json", "--require", "clean", "--out", out]
        answer = json.loads(subprocess.check_output([*words, "--", sys.executable, "-c", TRAINING, *arguments]))
        return time.perf_counter() - began, Path(answer["run_dir"], "stdout.log").read_text()


def step_s(printed: str, steps: slice) -> float:
    return statistics.median(map(float, printed.split()[steps]))


def main() -> None:
    for kind in "small", "transformer":
        trials = []
        for _ in range(TRIALS):
            bare = step_s(
                subprocess.check_output([sys.executable, "-c", TRAINING, kind, "0"], text=True), slice(10, None)
            )
            printed = check(kind, "0")[1]
            trials.append((bare, step_s(printed, slice(10, 48)) / bare, step_s(printed, slice(48, None)) / bare))
        bare, watched, later = map(statistics.median, zip(*trials, strict=True))
        print(f"{kind}: a step of {1e3 * bare:.2f} ms takes {watched:.1f}x while it is watched, and {later:.1f}x later")
    pairs = [(check("small", "6400")[0], check("small", "640000")[0]) for _ in range(TRIALS)]
    short_s, long_s = map(statistics.median, zip(*pairs, strict=True))
    print(f"200 batches an epoch: {short_s:.1f} s; 20,000: {long_s:.1f} s, {long_s / short_s:.2f}x")
    sys.exit(long_s > TARGET * short_s)


if __name__ == "__main__":
    main()
