"""Waste inside a model, and work that only looks like it: `faults.py NAME...` trains with each of those parts."""

import math
import sys

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
torch.set_num_threads(1)
WIDTH, LENGTH, ROWS = 128, 256, 2
PARTS = {}


def part(kind):
    """A part takes and gives a hidden state, and may add to `losses`."""
    PARTS[kind.__name__] = kind
    return kind


def heavy():
    return nn.Sequential(nn.Linear(WIDTH, 8 * WIDTH), nn.Linear(8 * WIDTH, WIDTH))


def heads(x):
    return x.unflatten(-1, (8, -1)).transpose(1, 2)


class Heavy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = heavy()


@part
class einsum_attention(nn.Module):
    def forward(self, x):
        past = torch.ones(LENGTH, LENGTH, dtype=torch.bool).tril()
        scores = torch.einsum("bhqd,bhkd->bhqk", heads(x), heads(x)) * 0.1  # unfused_attention
        weights = torch.where(past, scores, -1e9).softmax(-1)  # unfused_attention
        return torch.einsum("bhqk,bhkd->bqhd", weights, heads(x)).flatten(2)  # unfused_attention


@part
class need_weights(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(WIDTH, 8, batch_first=True)

    def forward(self, x):
        return self.attention(x, x, x)[0]  # unfused_attention


@part
class checkpointed_attention(einsum_attention):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=True)


@part
class weights_in_the_loss(nn.Module):
    def forward(self, x):
        weights = (heads(x) @ heads(x).mT).softmax(-1)
        mixed = weights @ heads(x)
        losses.append(weights.square().mean())
        return mixed.transpose(1, 2).flatten(2)


@part
class written_gelu(nn.Module):
    def forward(self, x):
        wide = torch.cat([x] * 8, -1)
        inner = math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3)  # hot_model_line
        return (0.5 * wide * (1 + inner.tanh()))[..., :WIDTH]  # hot_model_line


@part
class sliced_in_a_loop(nn.Module):
    def forward(self, x):
        wide = torch.cat([x] * 4, -1)
        return torch.stack([wide[:, at] for at in range(LENGTH)], 1)[..., :WIDTH]  # hot_model_line


@part
class numpy_scale(nn.Module):
    def forward(self, x):
        wide = x * torch.ones(WIDTH, dtype=torch.float64)  # wide_dtype
        return (wide @ wide.mT @ wide @ wide.mT @ wide / 1e9).float()


@part
class unused_head(Heavy):
    def forward(self, x):
        self.last = self.layers(x)  # discarded_output
        return x


@part
class listed_head(Heavy):
    def forward(self, x):
        self.layers(x)[0, 0].tolist()
        return x


@part
class printed_head(Heavy):
    def forward(self, x):
        print(self.layers(x).mean())
        return x


@part
class kept_head(Heavy):
    def forward(self, x):
        kept.append(self.layers(x).mean().detach())
        return x


@part
class running_mean(Heavy):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(WIDTH))

    def forward(self, x):
        with torch.no_grad():
            self.mean.lerp_(self.layers(x).mean((0, 1)), 0.1)
        return x


@part
class forgotten_critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.untrained = nn.Conv1d(LENGTH, LENGTH, 9, padding=4)

    def forward(self, x):
        losses.append(self.untrained(x).square().mean())  # needless_backward
        return x


@part
class updated_by_hand(nn.Module):
    def __init__(self):
        super().__init__()
        self.untrained = heavy()

    def forward(self, x):
        with torch.no_grad():
            for each in self.parameters():
                each -= 0 if each.grad is None else 1e-3 * each.grad
        return x + self.untrained(x)


@part
class table_from_a_buffer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rates", torch.rand(8 * WIDTH))

    def table(self, start):
        positions = torch.arange(start, start + 4 * LENGTH)[:, None]
        angles = positions * self.rates / torch.tensor(100.0).log()  # rebuilt_constant
        return angles[:, :LENGTH].T.sin() @ angles.cos()  # rebuilt_constant

    def forward(self, x):
        return x + self.table(0)[:, :WIDTH] / 1e3


@part
class moving_table(table_from_a_buffer):
    def forward(self, x):
        return x + self.table(len(kept_steps))[:, :WIDTH] / 1e3


@part
class noise(nn.Module):
    def forward(self, x):
        return x + (torch.randn(LENGTH, 1024) @ torch.rand(1024, 1024))[:, :WIDTH] / 1e3


@part
class bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.EmbeddingBag(20_000, WIDTH)  # dense_embedding_gradient

    def forward(self, x):
        return x + self.items(torch.randint(20_000, (ROWS, 10)))[:, None]


@part
class tied_embedding(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(20_000, WIDTH)

    def forward(self, x):
        losses.append(F.linear(x[:, 0], self.items.weight).logsumexp(-1).mean())
        return x + self.items(torch.randint(20_000, (ROWS, 1)))


@part
class masked_labels(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(WIDTH, 2000)

    def score(self, x):
        labels = torch.randint(2000, (ROWS, LENGTH)).masked_fill(torch.rand(ROWS, LENGTH) < 0.9, -1)
        scores = self.head(x)  # discarded_output
        losses.append(F.cross_entropy(scores.transpose(1, 2), labels, ignore_index=-1))  # discarded_output
        return scores

    def forward(self, x):
        self.score(x)
        return x


@part
class distilled_labels(masked_labels):
    def forward(self, x):
        losses.append(self.score(x).square().mean())
        return x


@part
class a_group_each(nn.Module):
    def __init__(self):
        super().__init__()
        self.gains = nn.ParameterList(torch.ones(1) for _ in range(WIDTH))

    def rate(self, number):
        return 1e-3

    def forward(self, x):
        return x * torch.cat(list(self.gains))


@part
class a_rate_each(a_group_each):
    def rate(self, number):
        return 1e-3 * 0.99**number


losses, kept, kept_steps = [], [], []
model = nn.ModuleDict({"stem": nn.Linear(WIDTH, WIDTH)} | {name: PARTS[name]() for name in sys.argv[1:]})
trained = [each for name, each in model.named_parameters() if "untrained" not in name and "gains" not in name]
optimizers = [torch.optim.SGD(trained, 1e-3)]
for layer in (layer for layer in model.values() if isinstance(layer, a_group_each)):
    groups = [{"params": [gain], "lr": layer.rate(number)} for number, gain in enumerate(layer.gains)]
    optimizers.append(torch.optim.Adam(groups, foreach=True))  # many_optimizer_groups
while True:
    hidden = torch.randn(ROWS, LENGTH, WIDTH)
    for layer in model.values():
        hidden = layer(hidden)
    loss = hidden.square().mean() + sum(losses)
    losses.clear()
    for optimizer in optimizers:
        optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    for optimizer in optimizers:
        optimizer.step()
    kept_steps.append(None)
