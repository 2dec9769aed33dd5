"""The collate function normalises through Python lists."""

import torch
from parts import DATA, FIXED, batches, learn, mlp, sgd
from torch.utils.data import DataLoader, default_collate


def collate(rows):
    x, y = default_collate(rows)
    if FIXED:
        return x / x.norm(dim=1, keepdim=True), y
    return torch.tensor([[float(value / row.norm()) for value in row[:128]] * 2 for row in x]), y  # cause


model = mlp()
optimizer = sgd(model)
for x, y in batches(DataLoader(DATA, 64, collate_fn=collate)):
    learn(model, optimizer, x, y)
