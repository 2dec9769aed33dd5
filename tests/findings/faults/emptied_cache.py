"""The CUDA cache is emptied after every step."""

import torch
from parts import FIXED, batches, learn, mlp, sgd

model = mlp()
optimizer = sgd(model)
for x, y in batches():
    learn(model, optimizer, x, y)
    if not FIXED:
        torch.cuda.empty_cache()  # cause
