"""A program's own timer. It knows nothing of stepscope, and prints its totals at each step when the program ends."""

import atexit
import json
import time

laps = []
bottleneck_s = began_s = 0.0


def start():
    global began_s
    began_s = time.perf_counter()


def stop():
    global bottleneck_s
    bottleneck_s += time.perf_counter() - began_s


def step(**totals):
    laps.append({"seconds": time.perf_counter(), "bottleneck": bottleneck_s, **totals})


atexit.register(lambda: print("\nlaps", json.dumps(laps), flush=True))
