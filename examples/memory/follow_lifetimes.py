"""Tell a tensor that is kept from a temporary that no point ever sees."""

import torch
from stepscope.memory import MemoryLifetimeSelection, MemoryRecorder

kept = []
with MemoryRecorder(devices="cpu") as recorder:
    recorder.record_point("start")
    for step in range(3):
        scratch = torch.zeros(1024, 1024)
        kept.append(scratch[0].clone())
        del scratch
        recorder.record_point(f"step {step}")

report = recorder.result.lifetimes(MemoryLifetimeSelection.born_between("start", "step 2"))
print(report)

rows, temporary = report.cohorts
assert (rows.born_count, rows.freed_count, rows.end_active_bytes) == (3, 0, 3 * 4096)
assert (temporary.peak_active_bytes, temporary.event_owner_peak_bytes) == (0, 4 << 20)
