"""Which rank of a job computes something else after a change? Under torchrun, leave out `rank` and `world_size`."""

import numpy as np
from stepscope.tensors import TensorRecorder, TensorRunGroup, compare_run_groups

data = np.arange(9)
sharding = {"before": lambda rank: data[3 * rank : 3 * rank + 3], "after": lambda rank: data[3 * rank :][:3].clip(0, 7)}

for job, shard in sharding.items():
    for rank in range(3):
        recorder = TensorRecorder(execution="eager", bundle_dir=f"{job}/{rank}", rank=rank, world_size=3, group_id=job)
        with recorder, recorder.record_point("step 1"):
            recorder.observe(shard(rank), name="tokens")

result = compare_run_groups(TensorRunGroup.load("before"), TensorRunGroup.load("after"))
print(result.to_text(include_unchanged=False))

assert [each.status for each in result.rank_comparisons] == ["match", "match", "mismatch"]
