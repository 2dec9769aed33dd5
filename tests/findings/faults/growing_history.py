"""Every result so far is sent to a slow dashboard again, on every step."""

import time

from parts import FIXED, batches, learn, mlp, sgd


def upload(rows):
    time.sleep(0.004 * len(rows))  # cause


model = mlp()
optimizer = sgd(model)
history = []
for x, y in batches():
    history.append(learn(model, optimizer, x, y).item())
    upload([] if FIXED else history)
