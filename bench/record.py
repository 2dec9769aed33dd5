"""What `record` costs a step, and the time and memory that one and ten million steps take to diagnose.

The target is under 2 s for ten million. Give other counts of steps as arguments. bench/overhead.py has what the hooks
and the sampler add to a real model's step, which is the same here.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_S, MIB = 2, 2**20

LOOP = """
import sys, time, stepscope
steps, began = int(sys.argv[1]), time.process_time()
for number in range(steps):
    stepscope.step(samples=8, loss=0.5)
spent = time.process_time() - began
print(spent / steps, open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


def measure(words: list[str]) -> tuple[str, float, float, float]:
    """Its output, wall seconds, processor seconds and peak resident MiB."""
    began = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{words[0]} failed")
    return output, time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    print(f"{'steps':>11} {'bare':>8} {'recorded':>9} {'trainer':>17} {'disk':>8}   diagnose")
    seconds = 0.0
    for steps in map(int, sys.argv[1:] or (1_000_000, 10_000_000)):
        with tempfile.TemporaryDirectory() as out:
            loop = [sys.executable, "-c", LOOP, str(steps)]
            bare_s, bare_kib = map(float, measure(loop)[0].split())
            recorded = measure(["stepscope", "record", "--quiet", "--out", out, "--", *loop])
            step_s, kib = map(float, recorded[0].split())
            disk = sum(path.stat().st_size for path in Path(out).rglob("*")) / MIB
            runs = [measure(["stepscope", "diagnose", "--json", "--out", out]) for _ in range(3)]
        answer, seconds, processor_s, mib = sorted(runs, key=lambda run: run[1])[1]
        if json.loads(answer)["steps"]["total"] != steps:
            sys.exit("steps were lost")
        print(
            f"{steps:>11,} {bare_s * 1e9:>5.0f} ns {step_s * 1e9:>6.0f} ns"
            f" {bare_kib / 1024:>5.0f} -> {kib / 1024:>4.0f} MiB {disk:>4.0f} MiB"
            f"   {seconds:.2f} s ({processor_s:.2f} s of processor), {mib:.0f} MiB"
        )
    sys.exit(seconds > TARGET_S)


if __name__ == "__main__":
    main()
