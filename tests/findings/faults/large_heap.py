"""A replay buffer of small Python objects keeps the garbage collector busy."""

import collections
import gc

from parts import FIXED, batches, learn, mlp, sgd

model = mlp()
optimizer = sgd(model)
replay = collections.deque(maxlen=400_000)
gc.set_threshold(200, 2, 2)
for x, y in batches():
    learn(model, optimizer, x, y)
    replay.extend([x] if FIXED else [[[], [], []] for _ in range(20_000)])  # cause
    if FIXED:
        replay.clear()
