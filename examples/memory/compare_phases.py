"""A change ends the forward pass with more memory. How much was there already, and how much does the pass add?"""

import torch
from stepscope.memory import MemoryRange, MemoryRecorder, compare_phases


def forward_pass(name: str, rows: int) -> MemoryRange:
    with MemoryRecorder(name=name, devices="cpu") as recorder:
        batch, weight = torch.ones(rows, 64), torch.ones(64, 256)
        recorder.record_point("loaded")
        output = batch @ weight
        recorder.record_point("forward", metadata={"shape": list(output.shape)})
    return recorder.result.between("loaded", "forward")


report = compare_phases(forward_pass("baseline", 100), forward_pass("candidate", 300))
print(report.to_text(depth="device"))

gap = next(row for row in report.allocator_scope_decomposition if row.metric == "allocated_bytes")
assert gap.start_gap_bytes == 200 * 64 * 4  # the larger batch
assert gap.change_gap_bytes == 200 * 256 * 4  # the larger output
