"""A branch on a tensor's value splits the compiled model."""

import torch
from parts import FIXED, batches, learn, mlp, sgd

model = mlp()
optimizer = sgd(model)


@torch.compile(backend="eager")
def predict(x):
    if FIXED:
        x = torch.where(x.max() > 100, x / 100, x)
    elif x.max() > 100:  # cause
        x = x / 100
    return model(x)


for x, y in batches():
    learn(predict, optimizer, x, y)
