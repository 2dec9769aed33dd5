"""What recording adds to a training step, beside train-doctor.

Each trial starts one process for each tool and one with none. They take turns on one script, a few milliseconds at a
time and in random order, and time their own steps, so that the machine's changing speed hits them all alike. A trial
gives the median, over its rounds, of a tool's time over the bare process's. The figure is the median over trials, since
two processes that run the same code can differ steadily by a few percent.
"""

import argparse
import contextlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPT = """
import sys, time, torch
torch.manual_seed(0)
torch.set_num_threads(1)
width, steps = int(sys.argv[2]), int(sys.argv[3])
class Sum(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(24 * (width > 1))))
        self.bias = torch.nn.Parameter(torch.zeros(()))
    def forward(self, x):
        return (self.layers(x).sum() if width > 1 else x) + self.bias
model = Sum()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
x = torch.ones(64, width) if width > 1 else torch.ones(())
with open(sys.argv[1] + ".go") as go, open(sys.argv[1] + ".done", "w", buffering=1) as done:
    for _ in go:
        began = time.perf_counter()
        for _ in range(steps):
            model(x).backward()
            optimizer.step()
        print((time.perf_counter() - began) / steps, file=done)
"""
ENDLESS = ["--seconds", "3600", "--timeout", "3600"]
# glibc would give memory back to the system in some processes and not in others, which is worth 10% of a step.
STEADY = {**os.environ, "MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
TOOLS = {
    "none": [],
    "stepscope": ["stepscope", "profile", *ENDLESS, "--"],
    "stepscope --no-stacks": ["stepscope", "profile", "--no-stacks", *ENDLESS, "--"],
    "train-doctor": ["train-doctor", "profile", *ENDLESS, "--"],
}
# The width of the model, the steps in a turn, and the most that stepscope may add.
CASES = {"near-empty step": (1, 200, 0.20), "5 ms step": (144, 6, 0.02)}
WARM_TURNS = 5


def trial(width: int, steps: int, turns: int) -> dict[str, float]:
    """The bare step time in seconds, and each tool's ratio to it."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        Path(folder, "train.py").write_text(SCRIPT)
        for number, prefix in enumerate(TOOLS.values()):
            os.mkfifo(f"{folder}/{number}.go")
            os.mkfifo(f"{folder}/{number}.done")
            command = [*prefix, sys.executable, "train.py", str(number), str(width), str(steps)]
            stack.enter_context(subprocess.Popen(command, cwd=folder, env=STEADY, stdout=subprocess.DEVNULL))
        pipes = {
            tool: (
                stack.enter_context(open(f"{folder}/{n}.go", "w", 1)),
                stack.enter_context(open(f"{folder}/{n}.done")),
            )
            for n, tool in enumerate(TOOLS)
        }
        times: dict[str, list[float]] = {tool: [] for tool in TOOLS}
        for turn in range(WARM_TURNS + turns):
            for tool in random.Random(turn).sample(list(TOOLS), len(TOOLS)):
                print(file=pipes[tool][0])
                times[tool].append(float(pipes[tool][1].readline()))
        rounds = range(WARM_TURNS, WARM_TURNS + turns)
        ratios = {tool: statistics.median(times[tool][i] / times["none"][i] for i in rounds) for tool in TOOLS}
        return {**ratios, "none": statistics.median(times["none"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=7)
    parser.add_argument("--turns", type=int, default=50)
    parser.add_argument("--case", choices=CASES, action="append")
    arguments = parser.parse_args()
    for name in arguments.case or CASES:
        width, steps, target = CASES[name]
        trials = [trial(width, steps, arguments.turns) for _ in range(arguments.trials)]
        bare = statistics.median(times["none"] for times in trials)
        print(f"{name}: {1e6 * bare:.0f} us bare; target for stepscope at most {target:+.0%}")
        for tool in list(TOOLS)[1:]:
            added = sorted(times[tool] - 1 for times in trials)
            middle = statistics.median(added)
            print(
                f"  {tool:22} {middle:+.1%} ({1e6 * bare * middle:+.1f} us; trials {added[0]:+.1%} to {added[-1]:+.1%})"
            )


if __name__ == "__main__":
    main()
