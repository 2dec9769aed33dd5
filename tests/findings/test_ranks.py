"""Which rank keeps the others waiting, on two real processes with gloo, live and from stored runs."""

import shlex

import pytest
from replay import diagnosed
from support import SHORT, ask, finding, profile, torch_script, two_ranks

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
FORWARD_HOOK, GRADIENT_HOOK = "model.register_forward_hook(dawdle)", "model[2].weight.register_hook(dawdle)"
STORED_AND_LIVE = pytest.mark.parametrize(
    "live", [pytest.param(False, id="stored"), pytest.param(True, id="live", marks=pytest.mark.full)]
)


def answer_for(name, body, live):
    return profile(two_ranks(torch_script(body))) if live else diagnosed(f"ranks.{name}")


@pytest.mark.parametrize(
    "name, rank, where, live",
    [
        ("slow_forward_hook", 0, FORWARD_HOOK, False),
        ("slow_gradient_hook", 1, GRADIENT_HOOK, False),
        pytest.param("slow_forward_hook", 0, FORWARD_HOOK, True, marks=pytest.mark.full),
        pytest.param("slow_gradient_hook", 1, GRADIENT_HOOK, True, marks=pytest.mark.full),
    ],
    ids=["forward-stored", "gradient-stored", "forward-live", "gradient-live"],
)
def test_the_straggler_and_its_line_are_named(name, rank, where, live):
    answer = answer_for(name, LOOP.format(rank=rank, where=where), live)
    found = finding(answer, "straggler_rank")
    assert found["numbers"]["rank"] == rank and found["where"][0]["function"] == "dawdle" and found["score"] > 0.5
    assert answer["expected_gain"]["share"] <= 1
    assert answer["ranks"][1 - rank]["phases"]["communication"] > answer["ranks"][rank]["phases"]["communication"] + 0.4


@STORED_AND_LIVE
def test_equally_slow_ranks_have_no_straggler(live):
    answer = answer_for("equally_slow", LOOP.format(rank="torch.distributed.get_rank()", where=FORWARD_HOOK), live)
    assert finding(answer, "straggler_rank") is None and answer["findings"][0]["id"] == "hot_line"


@pytest.mark.full
def test_two_slow_ranks_of_three_are_both_named():
    command = two_ranks(torch_script(LOOP.replace("== {rank}", "!= 1").format(where=FORWARD_HOOK)))
    found = finding(profile([str(word).replace("node=2", "node=3") for word in command]), "straggler_rank")
    assert found["numbers"]["ranks"] == [0, 2] and found["numbers"]["rank"] in (0, 2)
    assert found["title"].endswith("ranks 0 and 2") and found["where"][0]["function"] == "dawdle"


SHARDED = """
from torch.distributed.fsdp import fully_shard
torch.distributed.init_process_group("gloo")
mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (2,))
for part in model[0], model[2], model:
    fully_shard(part, mesh=mesh)
optimizer = sgd()
for x, y in forever(DataLoader(data, 16)):
    time.sleep(0.15 * torch.distributed.get_rank())
    learn(optimizer, x, y)
"""
ACCELERATED = """
import accelerate
accelerator = accelerate.Accelerator(cpu=True)
model, optimizer, loader = accelerator.prepare(model, sgd(), DataLoader(data, 16))
for x, y in forever(loader):
    time.sleep(0.15 * accelerator.process_index)
    accelerator.backward(nn.functional.cross_entropy(model(x), y))
    optimizer.step()
    optimizer.zero_grad()
"""


@pytest.mark.full
@pytest.mark.parametrize("body", [SHARDED, ACCELERATED], ids=["fsdp", "accelerate"])
def test_other_ways_to_spread_a_model(body):
    answer = profile(two_ranks(torch_script(body)))
    found = finding(answer, "straggler_rank")
    assert found["numbers"]["rank"] == 1 and found["where"][0]["source"].startswith("time.sleep")
    assert answer["per_step"]["samples"] == 16 and answer["loss"]["first"] > 1
    assert answer["ranks"][0]["phases"]["communication"] > 0.5


@STORED_AND_LIVE
def test_a_collective_that_every_rank_waits_for(live):
    body = LOOP.format(rank=9, where="totals = torch.zeros(2**24)") + "    torch.distributed.all_reduce(totals)\n"
    found = finding(answer_for("large_all_reduce", body, live), "exposed_communication")
    assert found["score"] > 0.3 and "torch.distributed.all_reduce(totals)" in [at["source"] for at in found["where"]]


@pytest.mark.full
def test_compare_and_memory_profile_under_fsdp():
    slow, quick = torch_script(SHARDED, "slow.py"), torch_script(SHARDED.replace("0.15 *", "0 *"), "quick.py")
    arms = "--baseline", shlex.join(two_ranks(slow)), "--candidate", shlex.join(two_ranks(quick))
    answer = ask("compare", *arms, *SHORT, "--repeats", 4)
    assert answer["ratio"]["point"] > 2 and answer["loss_check"]["status"] == "identical"
    reports = ask("memory", "profile", command=two_ranks(quick))["rank_reports"]
    assert [report["rank"] for report in reports] == [0, 1] and all(report["samples"] for report in reports)
