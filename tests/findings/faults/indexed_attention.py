"""Attention is computed sample by sample. The model also has as many layers as a batch has samples."""

import torch
from parts import DATA, FIXED, batches, learn, sgd
from torch import nn
from torch.utils.data import DataLoader


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(256, 256) for _ in range(16))

    def forward(self, x):
        for i in range(len(self.layers)):
            x = x + self.attend(self.layers[i](x).view(-1, 8, 32)).flatten(1) / 16
        return x

    def attend(self, words):
        if FIXED:
            return (words @ words.mT).softmax(-1) @ words
        rows = []
        for i in range(words.size(0)):  # cause
            weights = (words[i] @ words[i].T).softmax(-1)
            rows.append(weights @ words[i])
        return torch.stack(rows)


model = Attention()
optimizer = sgd(model)
for x, y in batches(DataLoader(DATA, 16)):
    learn(model, optimizer, x, y)
