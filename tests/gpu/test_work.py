"""What a step holds when its tensors are on a device: tokens, rollouts, and what comes every so many steps."""

import pytest
from gpu_support import ON_DEVICE, needs_device
from support import SHORT, finding, profile, torch_script

pytestmark = needs_device


def test_tokens_are_counted_without_reading_the_device():
    loop = """
class Reader(nn.Embedding):
    def forward(self, input_ids, attention_mask):
        return (super().forward(input_ids).sum(2) * attention_mask).square().mean()
def collate(rows):
    padded = nn.utils.rnn.pad_sequence(rows, True)
    return {"input_ids": padded, "attention_mask": (padded != 0).long()}
model = Reader(100, 8).to(device)
optimizer = sgd()
for batch in forever(DataLoader([torch.arange(1, 1 + length) for length in (20, 5, 9, 6)] * 10, 4, collate_fn=collate)):
    model(**{name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}).backward()
    optimizer.step()
    optimizer.zero_grad()
"""
    answer = profile(torch_script(ON_DEVICE + loop))
    counts, rates = answer["per_step"], answer["throughput"]
    assert (counts["samples"], counts["tokens"], counts["sync_calls"]) == (4, 40, 0)
    assert rates["tokens_per_s"] == pytest.approx(40 * rates["steps_per_s"])


def test_a_rollout_is_data_and_its_environment_is_blamed():
    loop = """
class World:
    def step(self, action):
        time.sleep(0.05)
        return X[action]
model.to(device)
optimizer, world, state, x, y = sgd(), World(), X[0], X[:64].to(device), Y[:64].to(device)
while True:
    for _ in range(4):
        with torch.no_grad():
            state = world.step(model(state.to(device, non_blocking=True)).argmax().item())
    learn(optimizer, x, y)
"""
    answer = profile(torch_script(ON_DEVICE + loop))
    rates = answer["throughput"]
    assert (answer["per_step"]["samples"], answer["phases"]["evaluation"]) == (64, 0)
    assert rates["environment_steps_per_s"] == pytest.approx(4 * rates["steps_per_s"])
    assert finding(answer, "environment_bound")["where"][0]["source"] == "time.sleep(0.05)"


def test_the_window_looks_ahead_to_an_evaluation():
    loop = """
model.to(device)
optimizer, x, y = sgd(), X.to(device), Y.to(device)
for step in itertools.count(1):
    learn(optimizer, x, y)
    if step % 30 == 0:
        with torch.no_grad():
            print(sum(model.eval()(part).sum() for part in x.split(160)).item())
        model.train()
"""
    answer = profile(torch_script(ON_DEVICE + loop), *SHORT, "--look-ahead", 30)
    assert answer["steps"]["measured"] == 30 and answer["phases"]["evaluation"] > 0 and not answer["left_out"]
