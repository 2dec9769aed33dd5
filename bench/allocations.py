"""What tracking adds to one CPU allocation and its free, with stacks off. The target is under 100 ns.

The tap cannot be taken off again, so two forks of this process take turns, on one core, and only one installs it.
"""

import os
import statistics
import struct
import sys
import time

import torch
from stepscope._native import allocations

ROUNDS, CALLS, LIVE_TENSORS, TARGET_NS = 300, 2000, 10_000, 100


def time_round(storage: torch.UntypedStorage) -> float:
    """Growing an empty storage and emptying it again is the least work that allocates once and frees once."""
    resize, began = storage.resize_, time.thread_time_ns()
    for _ in range(CALLS):
        resize(256)
        resize(0)
    return (time.thread_time_ns() - began) / CALLS


class Arm:
    def __init__(self, tracked: bool) -> None:
        orders, self._orders = os.pipe()
        self._answers, answers = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                self._serve(tracked, orders, answers)
            finally:
                os._exit(0)
        os.close(answers)

    @staticmethod
    def _serve(tracked: bool, orders: int, answers: int) -> None:
        why_not = allocations.start(False, 0) if tracked else None
        if why_not:
            print(f"cannot track: {why_not}", file=sys.stderr)
            return
        live, storage = [torch.empty(16) for _ in range(LIVE_TENSORS)], torch.UntypedStorage(0)
        for _ in range(ROUNDS):
            os.read(orders, 1)
            ns = time_round(storage)
            assert allocations.counters()[1] == tracked * (64 * len(live) + 256)
            os.write(answers, struct.pack("d", ns))

    def take_turn(self) -> float:
        os.write(self._orders, b".")
        return struct.unpack("d", os.read(self._answers, 8))[0]


def main() -> int:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    plain, tracked = Arm(tracked=False), Arm(tracked=True)
    pairs = [(plain.take_turn(), tracked.take_turn()) for _ in range(ROUNDS)]
    low, added, high = statistics.quantiles((with_tap - without for without, with_tap in pairs), n=4)
    print(f"untracked: {statistics.median(without for without, _ in pairs):.0f} ns for an allocation and its free")
    print(f"tracking adds {added:.0f} ns (quartiles {low:.0f} to {high:.0f}), with {LIVE_TENSORS:,} tensors alive")
    return 0 if added < TARGET_NS else 1


if __name__ == "__main__":
    sys.exit(main())
