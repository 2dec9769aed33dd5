"""A model with compiled code in it: `compiled.py WHAT BACKEND`. It prints how often it has compiled, and the loss."""

import sys

import torch
from torch import nn

what, backend = sys.argv[1:]
torch.manual_seed(0)
torch.set_num_threads(1)
graphs = []


def counting(graph, inputs):
    graphs.append(graph)
    return torch._dynamo.lookup_backend(backend)(graph, inputs)


def squash(x):
    assert torch.compiler.is_compiling() or what != "function"
    return (x @ x.T).tanh() @ x


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.body = nn.Linear(256, 256), nn.Sequential(nn.Linear(256, 256), nn.Tanh())

    def forward(self, x):
        return squash(self.body(self.stem(x)))  # called


def train(x):
    loss = model(x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


model = Model()
optimizer = torch.optim.SGD(model.parameters(), 1e-5)
if what == "model":
    model = torch.compile(model, backend=counting)
elif what == "child":
    model.body = torch.compile(model.body, backend=counting)
elif what == "in_place":
    model.compile(backend=counting)
elif what == "function":
    squash = torch.compile(squash, backend=counting)
elif what == "step":
    train = torch.compile(train, backend=counting)
for _ in range(10**6):
    loss = train(torch.randn(256, 256))
    print(len(graphs), loss.item().hex(), flush=True)
