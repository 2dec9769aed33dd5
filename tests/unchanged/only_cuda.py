"""What only CUDA has: pinned batches from forked workers, float16 with GradScaler, streams and CUDA Graphs."""

import time

import torch
from shown import X, Y, mlp, show_loss, show_state, train
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

FLUSH_S = 2.1  # `record` copies its losses to the host every 2 s
x, y = X.cuda(), Y.cuda()


def learn(model, optimizer):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    return loss.detach()


# The fourth step, at which the window opens, is captured.
model, side = mlp(), torch.cuda.Stream()
optimizer = torch.optim.Adam(model.parameters(), capturable=True)
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        learn(model, optimizer)
torch.cuda.current_stream().wait_stream(side)
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    time.sleep(FLUSH_S)
    loss = learn(model, optimizer)
for _ in range(4):
    graph.replay()
    show_loss(loss)
show_state("graph", model)

model = mlp()
for _ in range(3):
    train("workers", model, DataLoader(TensorDataset(X, Y), 16, shuffle=True, num_workers=2, pin_memory=True))
    time.sleep(FLUSH_S)
    learn(model, torch.optim.SGD(model.parameters()))  # the next workers inherit a copy that is under way

for fused in False, True:
    model, scaler = mlp(), torch.amp.GradScaler(init_scale=2.0**24)
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused)
    for _ in range(12):
        with torch.autocast("cuda", torch.float16):
            loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        show_loss(loss)
    show_state(f"scale {scaler.get_scale()}", model)

train("graphed callable", torch.cuda.make_graphed_callables(mlp(), (x[:8],)))
train("reduce-overhead", torch.compile(mlp(), mode="reduce-overhead"))
