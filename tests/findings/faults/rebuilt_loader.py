"""The workers are persistent, but the loader that owns them is built again for every epoch."""

import time

from parts import FIXED, X, Y, learn, mlp, sgd
from torch.utils.data import DataLoader, TensorDataset

OPTIONS = {"num_workers": 1, "persistent_workers": True, "worker_init_fn": lambda _: time.sleep(0.2)}
model, data, loader = mlp(), TensorDataset(X[:1280], Y[:1280]), None
optimizer = sgd(model)
while True:
    if loader is None or not FIXED:
        loader = DataLoader(data, 128, **OPTIONS)  # cause
    for x, y in loader:
        learn(model, optimizer, x, y)
