"""A small timm network on images that torchvision augments in the training process."""

import stopwatch
import timm
import torch
from PIL import Image
from timm.optim import create_optimizer_v2
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms


class Photos(Dataset):
    def __init__(self, transform):
        pixels = torch.randint(256, (16, 192, 192, 3), dtype=torch.uint8)
        self.images, self.transform = [Image.fromarray(each.numpy()) for each in pixels], transform

    def __len__(self):
        return 480

    def __getitem__(self, index):
        return self.transform(self.images[index % 16]), index % 10


augment = transforms.Compose(
    [
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(0.4, 0.4, 0.4, 0.1),  # cause
        transforms.RandomResizedCrop(32),
        transforms.ToTensor(),
    ]
)
loader = DataLoader(Photos(augment), batch_size=16, shuffle=True)
model = timm.create_model("test_resnet", num_classes=10)
optimizer = create_optimizer_v2(model, "sgd", lr=0.01)
samples = 0
for _ in range(2):
    stopwatch.start()
    for images, labels in loader:
        stopwatch.stop()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        samples += len(images)
        stopwatch.step(samples=samples)
        stopwatch.start()
