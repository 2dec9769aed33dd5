"""The loss is finite and the weights turn to NaN. Which gradient goes first?"""

import torch
from stepscope.tensors import CheckAction, TensorProbe

probe = TensorProbe("finite", [CheckAction()], when="always", non_contiguous="copy")
weight = torch.tensor([[1.0, 2.0], [0.0, 0.0]], requires_grad=True)

squares = probe(weight.square().sum(dim=1), name="squares")
norms = probe(squares.sqrt(), name="norms")
probe.watch_grad(norms, name="norms.grad")
probe.watch_grad(squares, name="squares.grad")
probe.watch_grad(weight, name="weight.grad")
norms.sum().backward()

status = probe.check_status()
print(status.message)
assert status.name == "squares.grad"  # the slope of a square root at 0
