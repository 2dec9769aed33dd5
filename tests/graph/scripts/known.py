"""A model whose times are known: `known.py [OPTION...]`. Each of three blocks takes 3 ms forward and 6 backward."""

import os
import sys
import time

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

options = sys.argv[1:]
torch.manual_seed(0)
torch.set_num_threads(1)


def work(ms):
    end = time.perf_counter() + ms / 1e3
    while time.perf_counter() < end:
        pass


class Kernel(torch.autograd.Function):
    @staticmethod
    def forward(context, x, forward_ms, backward_ms):
        context.backward_ms = backward_ms
        context.save_for_backward(x)
        work(forward_ms)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        assert context.saved_tensors
        work(context.backward_ms)
        return gradient, None, None


class Costs(nn.Module):
    def __init__(self, *costs_ms):
        super().__init__()
        self.costs_ms = costs_ms

    def forward(self, x):
        return Kernel.apply(x, *self.costs_ms)  # kernel


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.head, self.unused = nn.Linear(8, 8), Costs(12, 1), nn.Linear(8, 8)
        self.blocks = nn.ModuleList(nn.ModuleDict({"mix": Costs(3, 6), "out": nn.Linear(8, 8)}) for _ in range(3))

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:

            def run(x, block=block):
                return block["out"](block["mix"](x))

            x = checkpoint(run, x, use_reentrant="reentrant" in options) if "checkpoint" in options else run(x)
        return nn.Identity()(self.head(x))


class Counting(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return operator(*args, **(kwargs or {}))


model, criterion = Model(), nn.MSELoss()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
while True:
    with Counting() if "mode" in options else torch.enable_grad():
        optimizer.zero_grad()
        for _ in range(2 if "accumulate" in options else 1):
            criterion(model(torch.randn(4, 8)), torch.zeros(4, 8)).backward()
        optimizer.step()
