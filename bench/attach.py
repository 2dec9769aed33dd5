"""`attach` beside `py-spy record --nonblocking` on one job: accuracy, cost for each sample, and the job's slowdown.

Then its phases beside those of `profile`, on scripts with planted faults.
"""

import argparse
import bisect
import contextlib
import json
import math
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

FAULTS = Path(__file__).resolve().parents[1] / "tests" / "findings" / "faults"
COMPARED = ["slow_collate", "remote_rows", "safetensors_saves", "lightning_validation", "trainer_evaluation"]
RATE, SLICE_S = 199, 0.1

# It logs when each of its parts ended, under a stack as deep as a framework's.
JOB = """\
import os, struct, sys, time, torch
torch.set_num_threads(1)
matrix, log = torch.ones(384, 384), os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
def python_work():
    for _ in range(60_000): pass
def short_calls():
    for _ in range(2_000): nested(5)
def nested(depth):
    return nested(depth - 1) if depth else 0
def native_work():
    matrix @ matrix
def sleep():
    time.sleep(0.001)
def train(depth):
    if depth:
        return train(depth - 1)
    print(flush=True)
    while True:
        times = [time.monotonic()]
        for part in python_work, short_calls, native_work, sleep:
            part()
            times.append(time.monotonic())
        os.write(log, struct.pack("5d", *times))
train(40)
"""
PARTS = ["python_work", "short_calls", "native_work", "sleep"]

Tool = Callable[[int, int], list[str]]


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as job:
        try:
            yield job
        finally:
            os.killpg(job.pid, signal.SIGKILL)


def rounds(began: float, ended: float) -> list[list[float]]:
    data = Path("log").read_bytes()
    times = memoryview(data[: len(data) // 40 * 40]).cast("d").tolist()
    return [times[at : at + 5] for at in range(0, len(times), 5) if began <= times[at] < ended]


def ours(pid: int, seconds: int) -> list[str]:
    return ["stepscope", "attach", str(pid), "--seconds", str(seconds), "--json"]


def our_shares() -> dict[str, float]:
    shares: Counter[str] = Counter()
    for line in json.loads(Path("output").read_text())["lines"]:
        shares[line["function"].replace("nested", "short_calls")] += line["share"]
    return dict(shares)


def their_shares() -> dict[str, float]:
    counts: Counter[str] = Counter()
    for line in Path("stacks").read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        counts[stack.rpartition(";")[2].partition(" ")[0].replace("nested", "short_calls")] += int(count)
    return {name: count / counts.total() for name, count in counts.items()}


def sample(tool: Tool, pid: int, seconds: int) -> float:
    """The processor time that it took."""
    with open("output", "w") as output:
        return sum(os.wait4(subprocess.Popen(tool(pid, seconds), stdout=output).pid, 0)[2][:2])


def measure(tool: Tool, shares: Callable[[], dict[str, float]], pid: int, seconds: int) -> tuple[float, float]:
    """The largest error of a share, and the processor time of a sample, without that of starting and ending."""
    briefly = sample(tool, pid, 1)
    began = time.monotonic()
    cost = (sample(tool, pid, seconds + 1) - briefly) / (seconds * RATE)
    seen, logged = shares(), rounds(began, time.monotonic())
    total = logged[-1][-1] - logged[0][0]
    truth = {name: sum(times[at + 1] - times[at] for times in logged) / total for at, name in enumerate(PARTS)}
    return max(abs(seen.get(name, 0) - share) for name, share in truth.items()), cost


def slowdown(tool: Tool, pid: int, pairs: int) -> tuple[float, float]:
    """The tool is stopped and continued in short slices, in random order, so that the machine's mood cancels out."""
    slices = []
    with running(tool(pid, min(600, round(3 * pairs * SLICE_S) + 5))) as sampler:
        time.sleep(1)
        for _ in range(pairs):
            pair = {}
            for number in random.sample([signal.SIGSTOP, signal.SIGCONT], 2):
                sampler.send_signal(number)
                began = time.monotonic()
                time.sleep(SLICE_S)
                pair[number] = began + SLICE_S / 5, time.monotonic()  # py-spy first makes up for what it missed
            slices.append((pair[signal.SIGCONT], pair[signal.SIGSTOP]))
    starts = [times[0] for times in rounds(0, math.inf)]

    def round_s(began: float, ended: float) -> float:
        first, last = bisect.bisect(starts, began), bisect.bisect(starts, ended) - 1
        return (starts[last] - starts[first]) / (last - first) if last > first else ended - began

    logs = [math.log(round_s(*on) / round_s(*off)) for on, off in slices]
    return math.expm1(statistics.fmean(logs)), 1.96 * statistics.stdev(logs) / math.sqrt(pairs)


def beside_py_spy(py_spy: str, seconds: int, pairs: int) -> None:
    def theirs(pid: int, seconds: int) -> list[str]:
        options = f"record --nonblocking --idle --rate {RATE} --format raw --output stacks --duration {seconds}"
        return [py_spy, *options.split(), "--pid", str(pid)]

    tools = {"stepscope": (ours, our_shares), "py-spy": (theirs, their_shares)}
    Path("job.py").write_text(JOB)
    with running([sys.executable, "job.py"]) as job:
        assert job.stdout and job.stdout.readline()
        trials = [{name: measure(*tool, job.pid, seconds) for name, tool in tools.items()} for _ in range(3)]
        costs = {}
        for name, (tool, _) in tools.items():
            error, costs[name] = map(statistics.fmean, zip(*(trial[name] for trial in trials), strict=True))
            lost, margin = slowdown(tool, job.pid, pairs)
            print(f"{name}: worst share off by {100 * error:.1f} points, {1e6 * costs[name]:.0f} us a sample, ", end="")
            print(f"the job slower by {lost:.1%} +- {margin:.1%} (target 1%)")
    print(f"processor time for a sample, ours over py-spy's: {costs['stepscope'] / costs['py-spy']:.2f} (target 1)")


def beside_profile(name: str) -> None:
    def answer(*words: str) -> dict[str, float]:
        return json.loads(subprocess.check_output(["stepscope", words[0], "--json", *words[1:]]))["phases"] or {}

    command = [sys.executable, str(FAULTS / f"{name}.py")]
    inside = answer("profile", "--seconds", "10", "--no-model", "--profiler-steps", "0", "--", *command)
    with running(command) as job:
        while not answer("attach", str(job.pid), "--seconds", "1").get("backward"):
            pass
        outside = answer("attach", str(job.pid), "--seconds", "10")
    worst = max(inside, key=lambda phase: abs(inside[phase] - outside[phase]))
    print(f"{name}: {worst} is {outside[worst]:.1%}, and {inside[worst]:.1%} under profile (target within 8 points)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--py-spy", default="py-spy", type=lambda path: os.path.abspath(path) if "/" in path else path)
    parser.add_argument("--seconds", type=int, default=10, help="of each of the three trials")
    parser.add_argument("--pairs", type=int, default=2000, help="of slices, for the slowdown")
    parser.add_argument("--only", choices=["py-spy", "profile"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if args.only != "profile":
            beside_py_spy(args.py_spy, args.seconds, args.pairs)
        for name in COMPARED if args.only != "py-spy" else ():
            beside_profile(name)


if __name__ == "__main__":
    main()
