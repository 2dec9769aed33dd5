"""Every step's inputs are kept, for a plot at the end."""

from parts import FIXED, batches, learn, mlp, sgd

model = mlp()
optimizer = sgd(model)
seen = []
for x, y in batches():
    learn(model, optimizer, x, y)
    seen.append(x[0, 0].item() if FIXED else x.repeat(32, 1))
