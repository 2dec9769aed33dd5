"""How long `stepscope profile` takes on a script with slow steps, and how far its answer is from that of 50 steps."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The batch is sized once, outside the profiles, so that a step takes the time that was asked for.
TRAIN = """
import sys, time, torch
from torch import nn
torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True), 6)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
for step, x in enumerate(torch.utils.data.DataLoader(torch.randn(1, 128, 256).expand(10**6, -1, -1), int(sys.argv[1]))):
    began = time.perf_counter()
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
    if step == 3 and sys.argv[2:]:
        sys.exit(print(time.perf_counter() - began))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", type=float, default=1.5, help="seconds")
    parser.add_argument("--trials", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(TRAIN)
        train, batch = [sys.executable, "train.py"], 8
        for _ in range(2):
            step_s = float(subprocess.check_output([*train, str(batch), "once"], cwd=folder))
            batch = max(1, round(batch * arguments.step / step_s))
        for options in [["--steps", "50"], *[[]] * arguments.trials]:
            command = ["stepscope", "profile", "--json", "--quiet", *options, "--", *train, str(batch)]
            began = time.monotonic()
            answer = json.loads(subprocess.check_output(command, cwd=folder))
            took_s, step_s = time.monotonic() - began, answer["step_time_ms"]["mean"] / 1000
            shares = ", ".join(f"{name} {share:.1%}" for name, share in answer["phases"].items() if share >= 0.01)
            print(
                f"{' '.join(options) or 'by default':11} {took_s:.0f} s, or {took_s / step_s:.0f} steps' time: "
                f"{answer['steps']['measured']} measured, of {step_s:.2f} s; {shares}",
                flush=True,
            )


if __name__ == "__main__":
    main()
