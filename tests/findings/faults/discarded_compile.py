"""The result of torch.compile is never called."""

import torch
from parts import FIXED, batches, learn, mlp, sgd

model = mlp()
optimizer = sgd(model)
compiled = torch.compile(model, backend="eager")  # cause
for x, y in batches():
    learn(compiled if FIXED else model, optimizer, x, y)
