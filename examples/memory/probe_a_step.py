"""What does the first optimizer step keep, and which line asked for it?"""

import torch
from stepscope.memory import MemoryAttributionOptions, MemoryProbe

probe = MemoryProbe(devices="cpu")  # before any tensor: earlier ones are not seen
weight = torch.ones(512, 512, requires_grad=True)
optimizer = torch.optim.SGD([weight], momentum=0.9)
weight.sum().backward()

before = probe.snapshot()
optimizer.step()
report = probe.compare(before, probe.snapshot(), attribution=MemoryAttributionOptions(stacks=True))
print(report.to_text(include_unchanged=False))

assert report.delta.allocated_bytes == weight.nbytes  # the momentum
assert "probe_a_step.py" in report.allocation_stack_comparisons[0].where
