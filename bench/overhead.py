"""What `stepscope record` adds to a training step, beside train-doctor. The judge is `stepscope compare`, in lockstep.

compare records the commands that it runs, so it cannot be given a bare script. Each of its commands is therefore a
relay, which starts the script out of compare's sight, bare or under a tool. One step of the relay lets the script take
some 30 ms of steps. The script's thread keeps to one core, since two cores may differ in speed; a tool has the others.
Thawing a side wakes all of a tool's processes, as a real run never does, so the relay leaves them 1 ms before a step.
That makes a figure too small by a thirtieth of itself.

A recording samples less often as it grows, so each is timed from its ninth second on. The report's own estimate is from
a plain recording of the same script.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

RELAY = """
import os, subprocess, sys, tempfile, time, stepscope
folder = tempfile.mkdtemp(dir=".")
os.mkfifo(f"{folder}/go")
os.mkfifo(f"{folder}/done")
unseen = {name: value for name, value in os.environ.items() if not name.startswith(("STEPSCOPE", "PYTHONPATH"))}
subprocess.Popen(sys.argv[1:], cwd=folder, env=unseen)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
with open(f"{folder}/go", "wb", 0) as go, open(f"{folder}/done", "rb", 0) as done:
    while go.write(b".") and done.read(1):
        stepscope.step(samples=1)
        end = time.perf_counter() + 0.001
        while time.perf_counter() < end:
            os.sched_yield()
"""
TURNS = """
import os
for _ in range(300 if steps > 100 else 10):
    step()
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
end = time.monotonic() + 20
while sys.argv[1] == "alone":
    step()
    if time.monotonic() > end:
        sys.exit()
time.sleep(8.5 if "STEPSCOPE_CONTROL" in os.environ else 0)
with open("go", "rb", 0) as go, open("done", "wb", 0) as done:
    while go.read(1):
        for _ in range(steps):
            step()
        done.write(b".")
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
# glibc would give memory back to the system in some processes and not in others, which is worth 10% of a step.
STEADY = {**os.environ, "MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
RECORD = ["stepscope", "record", "--quiet"]


class Case(NamedTuple):
    script: str
    width: int
    steps: int  # in a turn
    seconds: float  # for each process of a pair
    baseline: tuple[str, ...] = ()


CASES = {
    "empty": Case(ON_CPU, 1, 200, 1.5),
    "5ms": Case(ON_CPU, 144, 6, 6),
    "events": Case(ON_DEVICE, 4, 10, 4, (*RECORD, "--no-device-time", "--")),
}


def ask(command: list[str], folder: str) -> dict:
    done = subprocess.run(command, cwd=folder, env=STEADY, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}{done.stdout}")
    return json.loads(done.stdout or done.stderr[done.stderr.index("{") :])


def measure(name: str, case: Case, tools: dict[str, list[str]], pairs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "relay.py").write_text(RELAY)
        Path(folder, "train.py").write_text(case.script + TURNS)
        train, sizes = [sys.executable, f"{folder}/train.py"], [str(case.width), str(case.steps)]
        alone = ask([*RECORD, "--json", "--", *train, "alone", *sizes], folder)
        step_ms, estimate = alone["step_time_ms"]["median"], alone["recorder_overhead_share"]
        print(f"{name}: a step of {step_ms:.3g} ms; the report estimates {estimate / (1 - estimate):+.1%}", flush=True)
        for tool, prefix in tools.items():
            baseline, candidate = (
                shlex.join([sys.executable, "relay.py", *words, *train, "turns", *sizes])
                for words in (case.baseline, prefix)
            )
            options = f"--repeats {pairs} --seconds {case.seconds} --steps 8 --look-ahead 0 --protocol lockstep"
            options += " --fresh-starts --no-first-step-check --allow-writes --quiet --json"
            arms = ["--baseline", baseline, "--candidate", candidate]
            ratio = ask(["stepscope", "compare", *arms, *options.split()], folder)["ratio"]
            point, low, high = (1 / ratio[key] - 1 for key in ("point", "high", "low"))
            print(f"  {tool:20} {point:+.1%} (95% interval {low:+.1%} to {high:+.1%}, {pairs} pairs)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pairs", type=int, default=12, help="of processes, for each figure")
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--train-doctor", help="its executable")
    parser.add_argument("--no-stacks", action="store_true", help="also measure `record --no-stacks`")
    arguments = parser.parse_args()
    for name in arguments.case or CASES:
        tools = {"stepscope record": [*RECORD, "--"]}
        if arguments.no_stacks:
            tools["with --no-stacks"] = [*RECORD, "--no-stacks", "--"]
        if arguments.train_doctor and not CASES[name].baseline:
            tools["train-doctor"] = [arguments.train_doctor, "profile", "--seconds", "600", "--"]
        measure(name, CASES[name], tools, arguments.pairs)


if __name__ == "__main__":
    main()
