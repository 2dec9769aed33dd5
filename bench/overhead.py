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

TURNS = """
with open(sys.argv[1] + ".go") as go, open(sys.argv[1] + ".done", "w", buffering=1) as done:
    for _ in go:
        began = time.perf_counter()
        for _ in range(steps):
            step()
        print((time.perf_counter() - began) / steps, file=done)
"""
ON_CPU = """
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
def step():
    model(x).backward()
    optimizer.step()
"""
# The device is idle, so that it hides nothing. Each call to one of its events is made to take 5 us.
ON_DEVICE = f"""
import sys, time, torch
sys.path.append({str(Path(__file__).resolve().parents[1] / "tests" / "unchanged")!r})
import queued
torch.set_num_threads(1)
queued.MATMUL_S, steps = 0, int(sys.argv[3])
def slowed(method):
    def call(*args):
        end = time.perf_counter() + 5e-6
        result = method(*args)
        while time.perf_counter() < end:
            pass
        return result
    return call
for name in ("record", "query", "elapsed_time"):
    setattr(queued.Event, name, slowed(getattr(queued.Event, name)))
model, loss = torch.nn.Linear(4, 4).to("queued"), torch.nn.CrossEntropyLoss()
optimizer, x = torch.optim.SGD(model.parameters(), lr=1e-6), torch.ones(4).to("queued")
batches = iter(torch.utils.data.DataLoader(range(10**9)))
def step():
    next(batches)
    loss(model(x), x).backward()
    optimizer.step()
    time.sleep(0.014)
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
RECORDERS = {
    "none": ["stepscope", "record", "--quiet", "--no-device-time", "--"],
    "timing events": ["stepscope", "record", "--quiet", "--"],
}
# The script, the tools, the width of the model, the steps in a turn, and the most that stepscope may add.
CASES = {
    "near-empty step": (ON_CPU, TOOLS, 1, 200, 0.20),
    "5 ms step": (ON_CPU, TOOLS, 144, 6, 0.02),
    "20 ms step on the simulated device": (ON_DEVICE, RECORDERS, 4, 25, 0.01),
}
WARM_TURNS = 5


def trial(script: str, tools: dict[str, list[str]], width: int, steps: int, turns: int) -> dict[str, float]:
    """The bare step time in seconds, and each tool's ratio to it."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        Path(folder, "train.py").write_text(script + TURNS)
        for number, prefix in enumerate(tools.values()):
            os.mkfifo(f"{folder}/{number}.go")
            os.mkfifo(f"{folder}/{number}.done")
            command = [*prefix, sys.executable, "train.py", str(number), str(width), str(steps)]
            stack.enter_context(subprocess.Popen(command, cwd=folder, env=STEADY, stdout=subprocess.DEVNULL))
        pipes = {
            tool: (
                stack.enter_context(open(f"{folder}/{n}.go", "w", 1)),
                stack.enter_context(open(f"{folder}/{n}.done")),
            )
            for n, tool in enumerate(tools)
        }
        times: dict[str, list[float]] = {tool: [] for tool in tools}
        for turn in range(WARM_TURNS + turns):
            for tool in random.Random(turn).sample(list(tools), len(tools)):
                print(file=pipes[tool][0])
                times[tool].append(float(pipes[tool][1].readline()))
        rounds = range(WARM_TURNS, WARM_TURNS + turns)
        ratios = {tool: statistics.median(times[tool][i] / times["none"][i] for i in rounds) for tool in tools}
        return {**ratios, "none": statistics.median(times["none"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=7)
    parser.add_argument("--turns", type=int, default=50)
    parser.add_argument("--case", choices=CASES, action="append")
    arguments = parser.parse_args()
    for name in arguments.case or CASES:
        script, tools, width, steps, target = CASES[name]
        trials = [trial(script, tools, width, steps, arguments.turns) for _ in range(arguments.trials)]
        bare = statistics.median(times["none"] for times in trials)
        print(f"{name}: {1e6 * bare:.0f} us bare; target for stepscope at most {target:+.0%}")
        for tool in list(tools)[1:]:
            added = sorted(times[tool] - 1 for times in trials)
            middle = statistics.median(added)
            print(
                f"  {tool:22} {middle:+.1%} ({1e6 * bare * middle:+.1f} us; trials {added[0]:+.1%} to {added[-1]:+.1%})"
            )


if __name__ == "__main__":
    main()
