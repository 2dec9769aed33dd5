"""A model that is compiled for fixed shapes is given batches of ever new sizes."""

import itertools

import torch
from parts import FIXED, X, Y, learn, mlp, sgd

torch._dynamo.config.recompile_limit = 1000
model = mlp()
optimizer = sgd(model)


@torch.compile(backend="eager", dynamic=FIXED)  # cause
def predict(x):
    return model(x)


for step in itertools.count():
    rows = 32 + step // 2 % 100
    learn(predict, optimizer, X[:rows], Y[:rows])
