"""A plain loop in nanoGPT's manner: no DataLoader, accumulation, and an estimate of the loss that comes too often."""

import stopwatch
import torch
from torch import nn

VOCABULARY, LENGTH, WIDTH, BATCH, MICRO_BATCHES = 64, 32, 48, 6, 2


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.block = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0.0, batch_first=True, norm_first=True)
        self.head = nn.Linear(WIDTH, VOCABULARY)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(LENGTH))

    def forward(self, inputs, targets):
        hidden = self.block(self.tokens(inputs) + self.positions.weight, self.mask, is_causal=True)
        return nn.functional.cross_entropy(self.head(hidden).flatten(0, 1), targets.flatten())


def get_batch(split):
    starts = torch.randint(len(text[split]) - LENGTH, (BATCH,))
    rows = torch.stack([text[split][start : start + LENGTH + 1] for start in starts])
    return rows[:, :-1], rows[:, 1:]


@torch.no_grad()
def estimate_loss():
    model.eval()
    losses = {split: torch.stack([model(*get_batch(split)) for _ in range(60)]).mean() for split in text}
    model.train()
    return losses


text = {"train": torch.randint(VOCABULARY, (90_000,)), "val": torch.randint(VOCABULARY, (10_000,))}
model = GPT()
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
samples = tokens = 0
x, y = get_batch("train")
for step in range(120):
    if step % 20 == 0:
        stopwatch.start()
        losses = estimate_loss()  # cause
        stopwatch.stop()
        print(f"step {step}: train loss {losses['train']:.4f}, val loss {losses['val']:.4f}")
    for _ in range(MICRO_BATCHES):
        loss = model(x, y) / MICRO_BATCHES
        samples, tokens = samples + len(x), tokens + x.numel()
        x, y = get_batch("train")
        loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    stopwatch.step(samples=samples, tokens=tokens)
    optimizer.zero_grad()
