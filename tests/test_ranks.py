"""Which rank keeps the others waiting, on two real processes with gloo."""

import pytest
from support import finding, profile, torch_script, two_ranks

LOOP = """
torch.distributed.init_process_group("gloo")
def dawdle(*_):
    time.sleep(0.15 * (torch.distributed.get_rank() == {rank}))
{where}
model = nn.parallel.DistributedDataParallel(model)
optimizer = sgd()
for x, y in forever(DataLoader(data, 16)):
    learn(optimizer, x, y)
"""


@pytest.mark.parametrize(
    "rank, where", [(0, "model.register_forward_hook(dawdle)"), (1, "model[2].weight.register_hook(dawdle)")]
)
def test_the_straggler_and_its_line_are_named(rank, where):
    answer = profile(two_ranks(torch_script(LOOP.format(rank=rank, where=where))))
    found = finding(answer, "straggler_rank")
    assert found["numbers"]["rank"] == rank and found["where"][0]["function"] == "dawdle" and found["score"] > 0.5
    assert answer["expected_gain"]["share"] <= 1


def test_equally_slow_ranks_have_no_straggler():
    body = LOOP.format(rank="torch.distributed.get_rank()", where="model.register_forward_hook(dawdle)")
    answer = profile(two_ranks(torch_script(body)))
    assert finding(answer, "straggler_rank") is None and answer["findings"][0]["id"] == "hot_line"
