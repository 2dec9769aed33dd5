"""A small language model that learns the times table, one byte at a time. Its attention is written out by hand.

stepscope fix -- python examples/language_model.py
"""

import math

import torch
import torch.nn.functional as F
from torch import nn

BYTES, CONTEXT, WIDTH, HEADS, LAYERS, BATCH = 256, 512, 64, 4, 2, 2
TEXT = " ".join(f"{a} times {b} is {a * b}." for a in range(40) for b in range(40)).encode()


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        self.combine = nn.Linear(WIDTH, WIDTH)
        self.register_buffer("visible", torch.ones(CONTEXT, CONTEXT).tril(), persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, length, _ = x.shape
        q, k, v = self.project(x).view(batch, length, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        # A position sees itself and those before it.
        scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
        scores = scores.masked_fill(self.visible[:length, :length] == 0, float("-inf"))
        mixed = F.softmax(scores, dim=-1) @ v
        return self.combine(mixed.transpose(1, 2).reshape(batch, length, WIDTH))


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.symbols = nn.Embedding(BYTES, WIDTH)
        self.positions = nn.Parameter(torch.zeros(CONTEXT, WIDTH))
        self.branches = nn.ModuleList()
        for _ in range(LAYERS):
            widen, narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
            self.branches.append(nn.Sequential(nn.LayerNorm(WIDTH), Attention()))
            self.branches.append(nn.Sequential(nn.LayerNorm(WIDTH), widen, nn.GELU(), narrow))
        self.predict = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, BYTES))

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        x = self.symbols(text) + self.positions[: text.size(1)]
        for branch in self.branches:
            x = x + branch(x)
        return self.predict(x)


def main() -> None:
    torch.manual_seed(0)
    passages = torch.tensor(list(TEXT)).unfold(0, CONTEXT + 1, 1)
    model = LanguageModel()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step in range(1, 2001):
        text = passages[torch.randint(len(passages), (BATCH,))]
        loss = F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            print(f"step {step} loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
