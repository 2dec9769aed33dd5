"""A small CNN on generated images. By default each image is augmented by itself, in the dataset."""

import argparse

import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

CLASSES, SIZE = 10, 16


def augment(images: torch.Tensor) -> torch.Tensor:
    """Turns, shifts and dims each image of a batch by an amount of its own."""
    angle, right, down, light = (torch.rand(4, len(images)) - 0.5) * 0.4
    rows = [angle.cos(), -angle.sin(), right, angle.sin(), angle.cos(), down]
    grid = functional.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False) * (1 + light.view(-1, 1, 1, 1))


class Patterns(Dataset):
    """Each class is a smooth pattern under noise."""

    def __init__(self, count: int, augmented: bool) -> None:
        patterns = functional.interpolate(torch.randn(CLASSES, 3, 4, 4), SIZE, mode="bilinear")
        self.labels = torch.randint(CLASSES, (count,))
        self.images = 0.3 * patterns[self.labels] + torch.randn(count, 3, SIZE, SIZE)
        self.augmented = augmented

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        image = self.images[index]
        if self.augmented:
            image = augment(image[None])[0]
        return image, self.labels[index]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--augment", choices=["sample", "batch"], default="sample")
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)

    loader = DataLoader(Patterns(20_000, augmented=args.augment == "sample"), batch_size=64, shuffle=True)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * (SIZE // 4) ** 2, CLASSES),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    for epoch in range(args.epochs):
        for images, labels in loader:
            if args.augment == "batch":
                images = augment(images)
            loss = functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
