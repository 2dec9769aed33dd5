"""torch.compile, over the functions that are hooked."""

import functools

import torch
from shown import DEVICE, REAL, X, Y, mlp, show_loss, show_state, train
from torch import nn
from torch._dynamo.utils import counters

compile_simply = functools.partial(torch.compile, backend="aot_eager" if REAL else "eager")


def show_graphs():
    print(counters["stats"]["unique_graphs"], dict(counters["frames"]), sum(counters["graph_break"].values()))


train("eager", mlp())
train("compiled", (torch.compile if REAL else compile_simply)(mlp(), fullgraph=True))
show_graphs()

model, scaler = mlp(), torch.amp.GradScaler(DEVICE if REAL else "cpu", enabled=REAL)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)


@compile_simply
def whole_step(x, y):
    loss = nn.functional.cross_entropy(model(torch.Tensor.to(x, DEVICE)), y.to(DEVICE))
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    return loss


@compile_simply
def step_with_a_new_closure(x, y):
    def closure():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x.to(DEVICE)), y.to(DEVICE))
        loss.backward()
        return loss

    return optimizer.step(closure)


for step in whole_step, step_with_a_new_closure:
    for x, y in zip(X.split(8), Y.split(8), strict=True):
        show_loss(step(x, y))
    show_state(step.__name__, model)
    show_graphs()
