"""Each sample is fetched from slow storage when it is asked for."""

import time

from parts import FIXED, X, Y, batches, learn, mlp, sgd
from torch.utils.data import DataLoader, TensorDataset


class Remote(TensorDataset):
    def __getitem__(self, index):
        if not FIXED:
            time.sleep(0.001)  # cause
        return super().__getitem__(index)


model = mlp()
optimizer = sgd(model)
for x, y in batches(DataLoader(Remote(X, Y), 64)):
    learn(model, optimizer, x, y)
