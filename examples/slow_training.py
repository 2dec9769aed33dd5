"""A small text classifier with two ordinary mistakes. `make demo` profiles it."""

import gc
import zlib

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

BUCKETS, CLASSES = 512, 10


class Reviews(Dataset[tuple[torch.Tensor, int]]):
    def __len__(self) -> int:
        return 50_000

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        label = index % CLASSES
        words = [zlib.crc32(f"{label} {index * n % 97}".encode()) % BUCKETS for n in range(800)]
        return torch.bincount(torch.tensor(words[:100]), minlength=BUCKETS).float(), label


def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(BUCKETS, 1024), nn.ReLU(), nn.Linear(1024, CLASSES))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = DataLoader(Reviews(), batch_size=64, shuffle=True)
    for step, (features, labels) in enumerate(loader, 1):
        loss = nn.functional.cross_entropy(model(features), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            gc.collect()
            print(f"step {step} loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
