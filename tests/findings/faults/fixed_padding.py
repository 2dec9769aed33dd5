"""Short sentences are padded to the model's longest input."""

import torch
from parts import FIXED, batches, learn, sgd
from torch import nn
from torch.utils.data import DataLoader

sentences = [torch.randint(1, 100, (24 + i % 16,)) for i in range(1024)]


def collate(rows):
    tokens = nn.utils.rnn.pad_sequence(rows, batch_first=True)
    if not FIXED:
        tokens = nn.functional.pad(tokens, (0, 256 - tokens.shape[1]))  # cause
    return tokens


model = nn.Sequential(nn.Embedding(100, 256), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 100), nn.Flatten(0, 1))
optimizer = sgd(model)
for tokens in batches(DataLoader(sentences, 16, collate_fn=collate)):
    learn(model, optimizer, tokens, tokens.flatten())
