"""No DataLoader: a generator parses each batch from text."""

import json

import torch
from parts import FIXED, X, Y, learn, mlp, sgd

TEXT = json.dumps(X[:256].tolist())


def stream():
    rows = X
    while True:
        if not FIXED:
            rows = torch.tensor(json.loads(TEXT))  # cause
        yield rows[:64], Y[:64]


model = mlp()
optimizer = sgd(model)
for x, y in stream():
    learn(model, optimizer, x, y)
