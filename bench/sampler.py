"""How far the sampler's shares are from the truth, which the sampled script measures with its own clock."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPT = """\
import json, sys, time, stepscope, torch
torch.set_num_threads(1)
def python_work(n):
    for _ in range(n): pass
def native_work(a):
    a @ a
def sleep(seconds):
    time.sleep(seconds)
def timed(function, argument):
    began = time.perf_counter()
    function(argument)
    return time.perf_counter() - began
python_s, native_s, sleep_s = (float(ms) / 1e3 for ms in sys.argv[1:])
loops = int(python_s / min(timed(python_work, 100_000) for _ in range(9)) * 100_000)
side = int(256 * (native_s / min(timed(native_work, torch.ones(256, 256)) for _ in range(9))) ** (1 / 3))
parts, spent = [(python_work, loops), (native_work, torch.ones(side, side)), (sleep, sleep_s)], [0, 0, 0]
for _ in range(5):  # the warm-up
    stepscope.step()
while sum(spent) < 4:
    for i, part in enumerate(parts):
        spent[i] += timed(*part)
    stepscope.step()
print(json.dumps({part[0].__name__: seconds / sum(spent) for part, seconds in zip(parts, spent)}))
"""
SPLITS_MS = [(1, 1, 1), (4, 1, 1), (1, 4, 1), (1, 1, 4), (10, 20, 5)]


def worst_error(folder: str, split: tuple[int, int, int], prefix: list[str]) -> float:
    command = [*prefix, "stepscope", "profile", "--json", "--seconds", "60", "--", sys.executable, "split.py"]
    answer = json.loads(subprocess.check_output([*command, *map(str, split)], cwd=folder))
    truth = json.loads(Path(answer["run_dir"], "stdout.log").read_text())
    sampled = {name: sum(line["share"] for line in answer["lines"] if line["function"] == name) for name in truth}
    pairs = "  ".join(f"{name} {sampled[name]:.1%} (truth {truth[name]:.1%})" for name in truth)
    print(f"  {split} ms: {pairs}")
    return float(max(abs(sampled[name] - truth[name]) for name in truth))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "split.py").write_text(SCRIPT)
        for name, prefix in (("with a spare core", []), ("on one core", one_core)):
            print(name)
            worst = max(worst_error(folder, split, prefix) for split in SPLITS_MS)
            print(f"  worst error {100 * worst:.1f} points (target 5)")


if __name__ == "__main__":
    main()
