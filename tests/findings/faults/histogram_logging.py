"""TensorBoard is sent a histogram of every parameter after every step."""

from parts import FIXED, batches, learn, mlp, sgd
from torch.utils.tensorboard import SummaryWriter

model, writer = mlp(), SummaryWriter("board")
optimizer = sgd(model)
for step, (x, y) in enumerate(batches(), 1):
    learn(model, optimizer, x, y)
    for name, parameter in model.named_parameters() if step % (10_000 if FIXED else 1) == 0 else ():
        writer.add_histogram(name, parameter, step)  # cause
