"""Tensor parallelism with DTensor, in a group of one."""

import torch
from shown import DEVICE, REAL, X, Y, mlp, show_loss, show_state
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing._internal.distributed.fake_pg import FakeStore

if REAL:
    backend = "nccl" if DEVICE == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, store=torch.distributed.HashStore(), rank=0, world_size=1)
else:
    torch.distributed.init_process_group(f"{DEVICE}:fake", store=FakeStore(), rank=0, world_size=1)
mesh = DeviceMesh(DEVICE, [0])
plan = {"0": ColwiseParallel(), "2": RowwiseParallel(use_local_output=False)}
model = parallelize_module(mlp(), mesh, plan, src_data_rank=None)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for x, y in zip(X.split(8), Y.split(8), strict=True):
    loss = nn.functional.cross_entropy(model(x.to(DEVICE)), DTensor.from_local(y.to(DEVICE), mesh, [Replicate()]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(type(loss.to(torch.float64)).__name__)
    show_loss(loss.full_tensor())
show_state("dtensor", model)
torch.distributed.destroy_process_group()
