"""Find the rank that holds the most. Here the ranks take turns; under torchrun, each finds its own rank."""

import tempfile

import torch
from stepscope.memory import MemoryRecorder, MemoryRunGroup

with tempfile.TemporaryDirectory() as job:
    for rank, tokens in enumerate([1000, 4000]):
        with MemoryRecorder(
            bundle_dir=f"{job}/{rank}", rank=rank, world_size=2, group_id="demo", devices="cpu"
        ) as recorder:
            batch = torch.zeros(tokens)
            recorder.record_point("loaded")
            del batch
    report = MemoryRunGroup.load(job).summary()
    print(report)

allocated = next(row for row in report.point_aggregates if row.metric == "allocated_bytes")
assert (allocated.maximum_rank, allocated.maximum_bytes, allocated.spread_bytes) == (1, 16000, 12000)
