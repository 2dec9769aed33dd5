"""The data, models and loops that the cases share. Nothing here has a bug."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

FEATURES, HIDDEN, CLASSES, BATCH, ROWS, EPOCHS = 16, 32, 4, 16, 768, 3


def points(rows=ROWS, seed=0):
    """Samples and their classes. Different seeds have no sample in common."""
    x = torch.randn(rows, FEATURES, generator=torch.Generator().manual_seed(1000 + seed))
    return x, x[:, :CLASSES].argmax(1)


def training(data=None, **options):
    data = TensorDataset(*points()) if data is None else data
    sampler = DistributedSampler(data) if dist.is_initialized() else None
    return DataLoader(data, BATCH, shuffle=sampler is None, sampler=sampler, **options)


def validation():
    return DataLoader(TensorDataset(*points(96, seed=1)), BATCH)


def mlp(inputs=FEATURES, outputs=CLASSES, dropout=0.1, norm=False):
    middle = [nn.BatchNorm1d(HIDDEN), nn.ReLU()] if norm else [nn.ReLU()]
    middle += [nn.Dropout(dropout)] if dropout else []
    return nn.Sequential(nn.Linear(inputs, HIDDEN), *middle, nn.Linear(HIDDEN, outputs))


def with_sgd(model, lr=0.05):
    return model, torch.optim.SGD(model.parameters(), lr, momentum=0.9)


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def squared_error(output, y):
    return (output.squeeze(1) - y).square().mean()


@torch.no_grad()
def validate(model, loader=None, criterion=cross_entropy):
    """Leaves the model in eval mode."""
    model.eval()
    losses = [criterion(model(x), y) for x, y in (validation() if loader is None else loader)]
    loss = torch.stack(losses).mean().item()
    print(f"val_loss {loss:.4f}")
    return loss


def epochs(model, loader=None, held_out=None, criterion=cross_entropy, after=None):
    """Yields every epoch's batches in train mode. After each epoch, validates and calls `after(epoch, loss)`."""
    loader = training() if loader is None else loader
    for epoch in range(EPOCHS):
        model.train()
        if isinstance(loader.sampler, DistributedSampler):
            loader.sampler.set_epoch(epoch)
        yield from loader
        loss = validate(model, held_out, criterion)
        if after:
            after(epoch, loss)


def fit(model, optimizer, loader=None, held_out=None, criterion=cross_entropy, after=None):
    for x, y in epochs(model, loader, held_out, criterion, after):
        update(optimizer, criterion(model(x), y))


def draws(steps=100, data=None):
    """Yields numbered random batches, with no DataLoader."""
    x, y = data or points()
    for step in range(1, steps + 1):
        rows = torch.randint(len(x), (BATCH,))
        yield step, x[rows], y[rows]


def average_gradients(model):
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
        parameter.grad /= dist.get_world_size()


def main(cases):
    if len(sys.argv) != 2 or sys.argv[1] not in cases:
        sys.exit(f"usage: {sys.argv[0]} CASE\ncases: {' '.join(cases)}")
    function, *_, ranks = cases[sys.argv[1]]
    if int(os.environ.get("WORLD_SIZE", 1)) != ranks:
        sys.exit(f"{sys.argv[1]} needs {ranks} rank(s)")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if ranks > 1:
        dist.init_process_group("gloo")
    function()
    if ranks > 1:
        dist.barrier()
        dist.destroy_process_group()
