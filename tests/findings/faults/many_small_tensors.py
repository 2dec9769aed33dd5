"""AdamW updates a wide model tensor by tensor, for a tiny batch."""

import torch
from parts import DATA, FIXED, batches, learn, mlp
from torch.utils.data import DataLoader

model = mlp()
optimizer = torch.optim.AdamW(model.parameters(), fused=FIXED)  # cause
for x, y in batches(DataLoader(DATA, 32 if FIXED else 8)):
    learn(model, optimizer, x, y)
