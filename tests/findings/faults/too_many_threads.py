"""The thread count was chosen for a far larger machine."""

import os

import torch
from parts import FIXED, batches, learn, mlp, sgd

torch.set_num_threads(1 if FIXED else 8 * len(os.sched_getaffinity(0)))  # cause
model = mlp()
optimizer = sgd(model)
for x, y in batches():
    learn(model, optimizer, x, y)
