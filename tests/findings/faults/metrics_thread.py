"""A background thread works out running statistics in pure Python, with no pause."""

import random
import threading
import time

from parts import FIXED, batches, learn, mlp, sgd

history = [random.random() for _ in range(2000)]


def smooth():
    while True:
        [sum(history[max(0, end - 200) : end]) / 200 for end in range(len(history))]  # cause
        if FIXED:
            time.sleep(5)


threading.Thread(target=smooth, name="metrics", daemon=True).start()
model = mlp()
optimizer = sgd(model)
for x, y in batches():
    learn(model, optimizer, x, y)
