"""What an empty span costs, beside torch.profiler.record_function. The target is at least 15 times less.

All take turns in one process, on one core. Each figure includes its loop. Run it as
`stepscope record -- python bench/monitor.py` for the cost while spans are also written to a recording.
"""

import os
import statistics
import sys
import time

from stepscope.monitor import PerformanceCategory, PerformanceMonitor, Timer
from torch.profiler import record_function

ROUNDS, CALLS, TARGET_RATIO = 100, 2000, 15

monitor, timer = PerformanceMonitor(), Timer()


def peer() -> None:
    for _ in range(CALLS):
        with record_function("step"):
            pass


def measure() -> None:
    for _ in range(CALLS):
        with monitor.measure("step"):
            pass


def measure_nested() -> None:
    category = PerformanceCategory.POLICY
    with monitor.measure("outer"):
        for _ in range(CALLS):
            with monitor.measure("inner", category):
                pass


def time_block() -> None:
    for _ in range(CALLS):
        with timer.time("step"):
            pass


@monitor.measure("function")
def function() -> None:
    pass


def decorated() -> None:
    for _ in range(CALLS):
        function()


ARMS = {
    "record_function": peer,
    "monitor.measure": measure,
    "nested, with a category": measure_nested,
    "Timer.time": time_block,
    "a decorated function": decorated,
}


def main() -> int:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    costs: dict[str, list[float]] = {name: [] for name in ARMS}
    for _ in range(ROUNDS):
        for name, arm in ARMS.items():
            began = time.thread_time_ns()
            arm()
            costs[name].append((time.thread_time_ns() - began) / CALLS)
    assert monitor.metrics["step"].call_count == ROUNDS * CALLS
    ratios = {}
    for name, own in costs.items():
        paired = (theirs / ours for theirs, ours in zip(costs["record_function"], own, strict=True))
        low, ratios[name], high = statistics.quantiles(paired, n=4)
        versus = (
            f"  {ratios[name]:.1f} times less (quartiles {low:.1f} to {high:.1f})" if ARMS[name] is not peer else ""
        )
        print(f"{name:<24}{statistics.median(own):>6.0f} ns{versus}")
    return 0 if ratios["monitor.measure"] >= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
