"""What the scripts in this folder share. Each prints all that it computes, to the last bit."""

import hashlib
import random
import sys

import numpy
import torch
from torch import nn

DEVICE = sys.argv[1]
if DEVICE == "queued":
    import queued

    queued.MATMUL_S = queued.OTHER_S
    torch._C._accelerator_isAllocatorInitialized = bool  # it has no caching allocator to empty
REAL = DEVICE != "queued"  # torch.save cannot read the simulated device's storage, nor inductor compile for it

random.seed(0)
numpy.random.seed(0)
torch.manual_seed(0)
torch.set_num_threads(1)
torch.backends.cuda.matmul.allow_tf32 = True  # or inductor warns, unless its cache has the graph
X, Y = torch.randn(64, 16), torch.randint(4, (64,))


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def show_loss(loss):
    print("loss", float(loss.detach()).hex())


def show_state(title, model):
    weights = [getattr(tensor, "_local_tensor", tensor).cpu().tolist() for tensor in model.state_dict().values()]
    generators = torch.get_rng_state().tolist(), random.getstate(), numpy.random.get_state()[1].tolist()
    generators += (torch.cuda.get_rng_state().tolist(),) if DEVICE == "cuda" else ()
    print(title, "weights", digest(weights), "random", digest(generators, numpy.random.get_state()[2]))


def train(title, model, batches=None, optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for x, y in batches or torch.utils.data.DataLoader(torch.utils.data.TensorDataset(X, Y), 8, shuffle=True):
        loss = nn.functional.cross_entropy(model(x.to(DEVICE)), y.to(DEVICE))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        show_loss(loss)
    show_state(title, model)


def mlp():
    return nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)).to(DEVICE)
