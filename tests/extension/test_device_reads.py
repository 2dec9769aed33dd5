"""Waits for a device, on tensors that really are not on the CPU: PyTorch's Python back end for PrivateUse1."""

import pytest
from slow_device import DEVICE
from support import finding, output_of, profile, torch_script


def test_blocking_reads_are_counted_timed_and_placed():
    body = """
while True:
    learn(optimizer, X, Y).item()
    one.item(), float(one), bool(one), one.cpu(), one.to("cpu"), torch.empty(1).copy_(one), one.nonzero(), one[mask]
    X[0].to("slow")
    X[0].to("slow", non_blocking=True), one.to("slow"), X.to(torch.float64), X[Y > 1]
    assert torch.tensor([X[0, 0], X[0, 1]]).shape == (2,)
"""
    answer = profile(torch_script(DEVICE + body))
    assert answer["per_step"]["sync_calls"] == 9
    assert answer["per_step"]["sync_ms"] >= 8 * 5
    found = finding(answer, "host_sync_in_loop")
    assert found["where"][0]["source"].startswith("one.item()") and finding(answer, "hot_line") is None


def test_a_loss_on_the_device_is_read_only_at_the_windows_ends():
    body = """
import stepscope
for step in itertools.count(1):
    learn(optimizer, X, Y)
    print(len(reads), len(waits))
    stepscope.step(loss=on_device(torch.tensor(1 / step)), device="slow")
"""
    answer = profile(torch_script(DEVICE + body))
    lines = output_of(answer).splitlines()
    assert set(lines[:4]) == {"0 0"} and len(set(lines[4:16])) == 1 and lines[4].endswith(" 1")
    assert answer["loss"] == {"first": 1, "last": pytest.approx(1 / 16)}
    assert answer["device"] == "slow" and answer["per_step"]["sync_calls"] == 0


def test_a_full_graph_compiles_while_reads_are_watched():
    body = """
@torch.compile(backend="eager", fullgraph=True)
def convert(x):
    return torch.Tensor.to(x, torch.float64).cpu().copy_(x)[x.shape[0] - 1]
for step in itertools.count():
    learn(optimizer, X, Y)
    if step > 1:
        convert(X)
    one.item()
"""
    answer = profile(torch_script(DEVICE + body))
    assert answer["per_step"]["sync_calls"] == 1 and answer["per_step"]["compiled_graphs"] == 1
    assert answer["phases"]["compile"] == 0
