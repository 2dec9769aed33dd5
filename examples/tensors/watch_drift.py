"""A table that should never change: at which step does it? NumPy is enough."""

import numpy as np
from stepscope.tensors import TensorRecorder, compare_point_series

table = np.ones((4, 4), np.float32)

with TensorRecorder(execution="eager") as recorder:
    for step in range(5):
        row = table[step % 4]
        if step == 3:
            row *= 2  # a view, so this writes through
        with recorder.record_point(f"step {step}"):
            recorder.observe(table, name="table")

result = compare_point_series(recorder.result[0], recorder.result)
print(result.verdict)

label, issue = result.first_issue
assert label == "step 3" and issue.first_mismatch_index == (3, 0)
