"""Waits for a device, on tensors that really are not on the CPU: PyTorch's Python back end for PrivateUse1."""

import pytest
from support import finding, output_of, profile, torch_script

DEVICE = """
torch.utils.backend_registration._setup_privateuseone_for_python_backend("slow")
reads, waits = [], []
torch.slow.synchronize = lambda: waits.append(1)
def on_device(host):
    tensor = torch._C._acc.create_empty_tensor(host.shape, host.dtype)
    tensor.host = host
    return tensor
def read(tensor):
    reads.append(1)
    time.sleep(0.005)
    return tensor.host
def copy(source, target, non_blocking=False):
    (target if target.is_cpu else target.host).copy_(source if source.is_cpu else read(source))
    return target
library = torch.library.Library("aten", "IMPL")
for name, function in {
    "empty.memory_format": lambda size, dtype=None, **_: on_device(torch.empty(size, dtype=dtype)),
    "empty_strided": lambda size, stride, dtype=None, **_: on_device(torch.empty(size, dtype=dtype)),
    "_copy_from": copy,
    "_local_scalar_dense": lambda tensor: read(tensor).item(),
    "nonzero": lambda tensor: on_device(read(tensor).nonzero()),
    "index.Tensor": lambda tensor, indices: on_device(tensor.host[read(indices[0])]),
    "detach": lambda tensor: on_device(tensor.host),
    "clone": lambda tensor, **_: on_device(tensor.host.clone()),
}.items():
    library.impl(name, function, "PrivateUse1")
one, mask, optimizer = on_device(torch.ones(1)), on_device(torch.ones(1, dtype=torch.bool)), sgd()
"""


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
