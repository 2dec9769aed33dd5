"""A healthy training run that can be slowed by a known amount, for bench/proof.py.

With --slower F, each step burns F times its own processor time, so throughput falls to 1 / (1 + F).
"""

import argparse
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

FEATURES, CLASSES, WIDTH, ROWS = 128, 10, 768, 64_000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--slower", type=float, default=0.0)
args = parser.parse_args()
torch.manual_seed(0)
torch.set_num_threads(1)

labels = torch.randint(CLASSES, (ROWS,))
features = 0.15 * torch.randn(CLASSES, FEATURES)[labels] + torch.randn(ROWS, FEATURES)
loader = DataLoader(TensorDataset(features, labels), batch_size=64, shuffle=True)
model = nn.Sequential(
    nn.Linear(FEATURES, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, CLASSES)
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)

began = time.thread_time()
while True:
    for x, y in loader:
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        until = time.thread_time() + args.slower * (time.thread_time() - began)
        while time.thread_time() < until:
            pass
        began = time.thread_time()
