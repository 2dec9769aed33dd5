"""Weights are saved every other step, without torch.save."""

from parts import FIXED, batches, learn, mlp, sgd
from safetensors.torch import save_file

model = mlp()
optimizer = sgd(model)
for step, (x, y) in enumerate(batches(), 1):
    learn(model, optimizer, x, y)
    for copy in range(6) if step % (10_000 if FIXED else 2) == 0 else ():
        save_file(model.state_dict(), f"weights-{copy}.safetensors")  # cause
