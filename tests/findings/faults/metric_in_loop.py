"""A ranking metric is computed in plain Python after every step."""

from parts import FIXED, X, batches, learn, mlp, sgd

model = mlp()
optimizer = sgd(model)
scores = X[:700, 0].tolist()
for step, (x, y) in enumerate(batches(), 1):
    learn(model, optimizer, x, y)
    if step % (10_000 if FIXED else 1) == 0:
        ordered_pairs = sum(a < b for a in scores for b in scores)  # cause
