"""Where does bf16 autocast first leave fp32 by more than its rounding? The bundles stay for `stepscope tensors`."""

import torch
from stepscope.tensors import TensorComparisonOptions, TensorRecorder, TensorRun, compare_runs

x, weight = torch.linspace(100, 101, 64).view(8, 8), torch.eye(8)

for name, autocast in (("fp32", False), ("bf16", True)):
    recorder = TensorRecorder(execution="eager", bundle_dir=name)
    with recorder, recorder.record_point("step 1"), torch.autocast("cpu", enabled=autocast):
        hidden = recorder.observe(x @ weight, name="hidden")
        recorder.observe(hidden - hidden.mean(), name="centred")

options = TensorComparisonOptions(dtype_policy="promote")  # with bfloat16's tolerances
result = compare_runs(TensorRun.load("fp32"), TensorRun.load("bf16"), options=options)
print(result.to_text())

label, issue = result.first_issue
assert (label, issue.name) == ("step 1", "centred")  # the subtraction cancels all the digits that were right
