"""Generated torch.profiler traces."""

import json
import random
from pathlib import Path

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


class Timeline:
    """One host thread that feeds one GPU stream. Times are microseconds."""

    def __init__(self, clock=0):
        self.events, self.now, self.gpu_free = [], clock, clock

    def add(self, cat, name, start, duration, tid=1, **args):
        event = {"ph": "X", "cat": cat, "name": name, "pid": 1, "tid": tid, "ts": start, "dur": duration, "args": args}
        self.events.append(event)

    def host(self, cat, name, duration, **args):
        self.add(cat, name, self.now, duration, **args)
        self.now += duration

    def around(self, cat, name, body):
        start = self.now
        body()
        self.add(cat, name, start, self.now - start)

    def launch(self, name, duration, cat="kernel"):
        correlation = len(self.events) + 1
        self.around(
            "cpu_op", "aten::mm", lambda: self.host("cuda_runtime", "cudaLaunchKernel", 10, correlation=correlation)
        )
        start = max(self.now, self.gpu_free)
        self.add(cat, name, start, duration, tid=7, correlation=correlation)
        self.gpu_free = start + duration

    def item(self):
        blocked = max(1, self.gpu_free - self.now)
        self.around("cpu_op", "aten::item", lambda: self.host("cuda_runtime", "cudaStreamSynchronize", blocked))

    def steps(self, body, count=5):
        for step in range(count):
            self.around("user_annotation", f"ProfilerStep#{step}", lambda: body(self))
        return self

    def save(self, path="trace.json", **members):
        random.Random(0).shuffle(self.events)
        Path(path).write_text(json.dumps({"traceEvents": self.events, **members}))
        return path
