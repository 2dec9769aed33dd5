"""A training script with planted changes. Each argument, such as `bf16+drift`, is trained in a process of its own."""

import contextlib
import gc
import json
import os
import sys
import traceback

import torch
import torch._dynamo
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

STEPS = 6


class Block(nn.Module):
    def __init__(self, on):
        super().__init__()
        self.inner = nn.Linear(32, 32)
        self.norm = nn.BatchNorm1d(32) if on & {"norm", "deep"} else nn.Identity()
        if on & {"layer_norm", "eps"}:
            self.norm = nn.LayerNorm(32, eps=1e-6 if "eps" in on else 1e-5)
        self.act = nn.GELU() if "gelu" in on else nn.ReLU()

    def forward(self, h):
        hidden = self.act(self.norm(self.inner(h)))
        return {"hidden": hidden, "extra": (hidden.mean(0), None)}


class Net(nn.Module):
    def __init__(self, on):
        super().__init__()
        self.on = on
        self.first = nn.Linear(16, 32)
        self.block = Block(on)
        self.drop = nn.Dropout(0.3 if "more_dropout" in on else 0.2 if "dropout" in on else 0)
        self.head = nn.Linear(32, 5 if "wider" in on else 4)
        self.expert = nn.Linear(1, 1) if "routed" in on else None

    def forward(self, x):
        h = self.first(x.flip(0)).flip(0) if "flipped" in self.on else self.first(x)
        if self.on & {"own_norm", "own_eps"}:
            h = functional.layer_norm(2 * h.float(), (32,), eps=1e-6 if "own_eps" in self.on else 1e-5)
        for _ in range(24 if "deep" in self.on else 2):
            h = (checkpoint(self.block, h, use_reentrant=False) if "checkpoint" in self.on else self.block(h))["hidden"]
        if self.expert:
            chosen, h = h > h.mean(), h.float().clone()
            h[chosen] += 0.01 * self.expert(h[chosen][:, None])[:, 0]
        if "functional_dropout" in self.on:
            h = functional.dropout(h, 0.2)
        if "graph_break" in self.on:
            torch._dynamo.graph_break()
        return self.head(self.drop(h * 1.5 if "constant" in self.on else h))


def shake(net):
    noise = torch.Generator().manual_seed(5)
    for parameter in net.parameters():
        parameter.data *= 1 + 0.07 * torch.randn(parameter.shape, generator=noise)


def build(on):
    torch.manual_seed(1 if "seed" in on else 0)
    net = Net(on)
    if "reordered" in on:
        net.first.forward = lambda x: functional.linear(x.flip(1), net.first.weight.flip(1), net.first.bias)
    if "init" in on:
        nn.init.normal_(net.head.weight)
    if "shaken" in on:
        shake(net)
    if "frozen" in on:
        net.first.requires_grad_(False)
    if "freeze" in on:
        gc.freeze()
    if "compile_in_place" in on:
        net.block.compile(backend="aot_eager")
    model = nn.Sequential(net) if "renamed" in on else net
    if "compile" in on:
        model = torch.compile(model, backend="aot_eager", fullgraph="graph_break" not in on)
    return net, model


def batches(on):
    generator = torch.Generator().manual_seed(2)
    x, y = torch.randn(640, 16, generator=generator), torch.randint(4, (640,), generator=generator)
    if "labels" in on:
        y = y.roll(1)
    generator.manual_seed(4 if "shuffle" in on else 3)
    if "by_hand" in on:
        return ((x[rows], y[rows]) for rows in torch.randperm(640, generator=generator).split(32))
    return DataLoader(TensorDataset(x, y), 16 if "small_batch" in on else 32, shuffle=True, generator=generator)


def train(on):
    net, model = build(on)
    kind = torch.optim.Adam if "adam" in on else torch.optim.SGD
    optimizer = None
    if "no_optimizer" not in on:
        optimizer = kind(model.parameters(), lr=0.02 if "lr" in on else 0.01)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**40 if "overflow" in on else 1024, enabled="fp16" in on)

    def loss_of(x, y):
        with torch.autocast("cpu", torch.float16 if "fp16" in on else torch.bfloat16, bool({"bf16", "fp16"} & on)):
            return functional.cross_entropy(model(x), y, label_smoothing=0.1 if "smoothing" in on else 0)

    if "compile_step" in on:
        loss_of = torch.compile(loss_of, backend="aot_eager", fullgraph=True)
    if "stream" in on:
        torch.rand(1)
    losses = []
    for step, (x, y) in zip(range(1, 4 if "short" in on else STEPS + 1), batches(on), strict=False):
        if step == 3 and on & {"drift", "big_drift", "nan"}:
            factor = 1.001 if "drift" in on else 1.2 if "big_drift" in on else float("nan")
            net.head.register_forward_hook(lambda _module, _args, out, factor=factor: out * factor)
        if step == 3 and "eval_mode" in on:
            model.eval()
        with torch.no_grad() if "evaluates" in on else contextlib.nullcontext():
            for _ in range(7 * ("evaluates" in on)):
                model(x + 1)

        def closure(x=x, y=y):
            if "no_zero_grad" not in on:
                model.zero_grad()
            parts = 2 if "accumulate" in on else 1
            for part in zip(x.chunk(parts), y.chunk(parts), strict=True):
                loss = loss_of(*part)
                scaler.scale(loss if parts == 1 or "undivided" in on else loss / parts).backward()
            if "clip" in on:
                nn.utils.clip_grad_norm_(model.parameters(), 0.01)
            losses.append(loss.item())

        if "closure" in on:
            optimizer.step(closure)
            continue
        closure()
        if optimizer:
            scaler.step(optimizer)
            scaler.update()
        for parameter in () if optimizer else model.parameters():
            parameter.data -= (0.02 if "lr" in on else 0.01) * parameter.grad
        if step == 2 and "shaken_later" in on:
            shake(net)
        if step == 2 and "one_weight" in on:
            net.first.weight.data[7, 5] += 0.01
    counters = torch._dynamo.utils.counters
    return {"losses": losses, "random": torch.rand(1).item(), "compiled": [counters["stats"], counters["graph_break"]]}


torch.set_num_threads(1)
gc.collect()
for case in sys.argv[1:]:
    if os.fork() == 0:
        try:
            print(json.dumps({"case": case, "pid": os.getpid(), **train(set(case.split("+")))}), flush=True)
        except Exception:
            traceback.print_exc()
        os._exit(0)
    os.wait()
