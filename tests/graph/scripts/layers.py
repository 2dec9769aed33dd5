"""Trains many kinds of layer at once, and prints the losses to the last bit: `layers.py STEPS`."""

import sys
import warnings

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.flop_counter import FlopCounterMode

torch.manual_seed(0)
torch.set_num_threads(1)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.bag = nn.Embedding(50, 16), nn.EmbeddingBag(50, 16, sparse=True)
        self.recurrent = nn.GRU(16, 16, batch_first=True)
        self.encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.image = nn.Sequential(nn.Conv2d(1, 4, 3, 2), nn.BatchNorm2d(4), nn.ConvTranspose2d(4, 6, 3, 3), nn.Mish())
        self.scripted, self.teacher = torch.jit.script(nn.Linear(16, 16)), nn.Linear(16, 16)
        self.head = nn.utils.parametrizations.weight_norm(nn.Linear(16, 50))

    def forward(self, tokens):
        hidden = self.recurrent(self.tokens(tokens) + self.bag(tokens)[:, None])[0]
        with torch.autocast("cpu"):
            hidden = self.encoder(hidden).float()
        hidden = self.scripted(hidden.transpose(0, 1)).transpose(0, 1)
        hidden[:, 0] = torch.vmap(torch.dot)(hidden[:, 1].clone(), hidden[:, 2].clone())[:, None]
        with torch.inference_mode():
            target = self.teacher(hidden.detach())
        (slope,) = torch.autograd.grad(self.image(hidden[:, None]).mean(), hidden, create_graph=True)
        loss = F.cross_entropy(self.head(hidden).mT, tokens, label_smoothing=0.1)
        return loss + slope.square().sum() + F.mse_loss(hidden, target.clone())


warnings.simplefilter("ignore", DeprecationWarning)
model, tokens = Model(), torch.randint(50, (24, 12))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
loader = DataLoader(TensorDataset(tokens), 8, shuffle=True, num_workers=1)  # so that it forks in an inspected step
if sys.argv[1] == "count":
    with FlopCounterMode(display=False) as counter:
        counter.mod_tracker.__exit__()  # its hooks cannot follow autograd.grad
        model(tokens[:8]).backward()
    print(counter.get_total_flops())
    sys.exit()
for _ in range(int(sys.argv[1]) // len(loader)):
    for (batch,) in loader:
        optimizer.zero_grad()
        loss = model(batch)
        loss.backward()
        optimizer.step()
        print(loss.item().hex(), torch.rand(()).item(), flush=True)
