"""An MLP on generated tabular data. By default it saves a checkpoint after every step, and resumes from the last."""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

COLUMNS, WIDTH = 40, 512


def table(rows: int) -> TensorDataset:
    """The label depends on every column, and on one product of two."""
    features = torch.randn(rows, COLUMNS)
    score = features @ torch.randn(COLUMNS) / COLUMNS**0.5 + features[:, 0] * features[:, 1]
    return TensorDataset(features, (score + 0.3 * torch.randn(rows) > 0).float())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save-every", type=int, default=1, help="steps between checkpoints")
    parser.add_argument("--checkpoint", type=Path, default=Path("last.pt"))
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)

    loader = DataLoader(table(100_000), batch_size=64, shuffle=True)
    model = nn.Sequential(nn.Linear(COLUMNS, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    if args.checkpoint.exists():
        saved = torch.load(args.checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])

    for epoch in range(args.epochs):
        for step, (features, labels) in enumerate(loader, 1):
            loss = nn.functional.binary_cross_entropy_with_logits(model(features)[:, 0], labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % args.save_every == 0 or step == len(loader):
                torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, args.checkpoint)
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
