"""Times `stepscope memory summary` against pickle.load and PyTorch's own summary, on a generated snapshot.

    python bench/snapshot.py [--megabytes 200] [--repeats 3]

PyTorch is charged neither the time nor the memory of its import; stepscope is charged for its whole process. Exits 1
unless stepscope is at least 5 times faster, in no more memory.
"""

import argparse
import json
import multiprocessing
import os
import pickle
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

MIB = 1 << 20

BASELINE = """
import json, pickle, resource, sys, time
from torch.cuda._memory_viz import segsum
before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
with open(sys.argv[1], "rb") as file:
    snapshot = pickle.load(file)
segsum(snapshot)
seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([seconds, (after - before) / 1024, sum(each["total_size"] for each in snapshot["segments"])]))
"""


def generate(steps: int) -> dict[str, Any]:
    """Steps of 500 allocations with mixed C++ and Python stacks. As in PyTorch's files, frames are shared objects, and
    so is the stack of an allocation and its free."""
    chance = random.Random(0)
    frames = [{"filename": f"/project/part{i % 40}.py", "line": i, "name": f"function{i}"} for i in range(600)]
    stacks = [chance.sample(frames, chance.randint(30, 90)) for _ in range(100)]
    slots = [((1 << 46) + i * 20 * MIB, chance.randint(1, 20) * MIB, chance.choice(stacks)) for i in range(1000)]
    trace: list[dict[str, Any]] = []

    def note(action: str, address: int, size: int, stack: list[Any]) -> None:
        entry = {
            "action": action,
            "addr": address,
            "size": size,
            "stream": 0,
            "time_us": 1_700_000_000_000_000 + len(trace),
        }
        trace.append({**entry, "compile_context": "N/A", "user_metadata": "", "frames": stack})

    for _ in range(steps):
        alive = [(address, size, list(stack)) for address, size, stack in slots[500:]]
        for each in alive:
            note("alloc", *each)
        for each in reversed(alive):
            note("free_requested", *each)
            note("free_completed", *each)
    segments = []
    for i, (address, size, stack) in enumerate(slots):
        used = size if i < 500 else 0
        block = {"address": address, "size": size, "requested_size": used, "frames": stack if used else []}
        block["state"] = "active_allocated" if used else "inactive"
        segment = {"device": 0, "address": address, "total_size": size, "stream": 0, "segment_type": "large"}
        segment |= dict.fromkeys(["allocated_size", "active_size", "requested_size"], used)
        segments.append({**segment, "segment_pool_id": (0, 0), "is_expandable": False, "blocks": [block]})
    return {"segments": segments, "device_traces": [trace]}


def write(path: Path, megabytes: int) -> None:
    bytes_per_step = (len(pickle.dumps(generate(3))) - len(pickle.dumps(generate(1)))) / 2
    with path.open("wb") as file:
        pickle.dump(generate(round(megabytes * 1e6 / bytes_per_step)), file)


def run_stepscope(path: Path) -> list[float]:
    start = time.perf_counter()
    with subprocess.Popen(["stepscope", "memory", "summary", path, "--json"], stdout=subprocess.PIPE) as process:
        assert process.stdout
        text = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    seconds, answer = time.perf_counter() - start, json.loads(text)
    assert answer["history"]["peak_requested_bytes"] == answer["totals"]["reserved_bytes"]
    return [seconds, usage.ru_maxrss / 1024, answer["totals"]["reserved_bytes"]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "snapshot.pickle")
        # In another process, because a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write, args=(path, options.megabytes))
        writer.start()
        writer.join()
        print(f"snapshot: {path.stat().st_size / 1e6:.0f} MB; medians of {options.repeats}")
        for _ in range(options.repeats):
            ours.append(run_stepscope(path))
            theirs.append(json.loads(subprocess.check_output([sys.executable, "-c", BASELINE, path])))
    seconds, mib, reserved = map(statistics.median, zip(*ours, strict=True))
    their_seconds, their_mib, their_reserved = map(statistics.median, zip(*theirs, strict=True))
    assert reserved == their_reserved
    print(f"pickle.load and segsum    {their_seconds:6.2f} s {their_mib:6.0f} MiB")
    print(f"stepscope memory summary  {seconds:6.2f} s {mib:6.0f} MiB   {their_seconds / seconds:.1f} times faster")
    return 0 if their_seconds >= 5 * seconds and mib <= their_mib else 1


if __name__ == "__main__":
    sys.exit(main())
