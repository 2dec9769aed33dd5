"""Trains for a few steps, prints a line, and hangs in the way that its argument names, at the line `# cause`."""

import os
import queue
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset

HOW, STEPS = sys.argv[1], 8


class Rows(Dataset):
    def __len__(self):
        return 4096

    def __getitem__(self, i):
        if i == 4 * STEPS and (HOW == "worker" or (HOW == "ranks_worker" and os.environ["RANK"] == "1")):
            threading.Event().wait()  # cause of worker, ranks_worker
        return torch.ones(4)


def train(rank, store=None):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    if store:
        dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    elif HOW != "worker":
        dist.init_process_group("gloo")
    if dist.is_initialized():
        model, other_group = nn.parallel.DistributedDataParallel(model), dist.new_group()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, batch in enumerate(DataLoader(Rows(), 4, num_workers=2 * HOW.endswith("worker")), 1):
        model(batch).sum().backward()
        optimizer.step()
        if step < STEPS:
            continue
        print(flush=True)
        if HOW in ("rank", "spawned") and rank == 1:
            queue.Queue().get()  # cause of rank, spawned
        if HOW == "barrier" and rank == 0:
            dist.barrier(other_group)  # cause of barrier
        if HOW == "all":
            time.sleep(600)  # cause of all


if __name__ == "__main__" and HOW == "spawned":
    torch.multiprocessing.spawn(train, (f"file://{os.getcwd()}/store",), 2)
elif __name__ == "__main__":
    train(int(os.environ.get("RANK", 0)))
