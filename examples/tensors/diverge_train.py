"""An ordinary training script, for diverge_compile.py and diverge_bf16.py. It knows nothing of stepscope."""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--compile", action="store_true")
parser.add_argument("--bf16", action="store_true")
parser.add_argument("--lr", type=float, default=1e-3)
args = parser.parse_args()

x = torch.randn(1024, 32)
loader = DataLoader(TensorDataset(x, x[:, :4].argmax(1)), batch_size=64, shuffle=True)
model = nn.Sequential(nn.Linear(32, 128), nn.LayerNorm(128), nn.GELU(), nn.Linear(128, 4))
optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
if args.compile:
    model = torch.compile(model)

for inputs, labels in loader:
    with torch.autocast("cpu", torch.bfloat16, enabled=args.bf16):
        loss = nn.functional.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
