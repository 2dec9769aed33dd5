"""The script's tensors die when they would without the recorder, and never wait for the garbage collector."""

from pathlib import Path

import pytest
from support import ROOT, run, torch_script

ON_DEVICE = f"""
sys.path.append("{ROOT / "tests" / "unchanged"}")
import queued
queued.MATMUL_S, device = 0, "queued"
"""

TRAINING = """
import gc, threading, weakref
gc.disable()
model.to(device)
optimizer, watched = torch.optim.Adam(model.parameters()), []
threading.Thread(target=lambda: time.sleep(600), daemon=True).start()
def one_step(x, y):
    x, y, scratch = x.to(device), y.to(device), torch.ones(3)
    watched.append(weakref.ref(scratch))
    learn(optimizer, x, y)
    if step % 7 == 6:
        with torch.no_grad():
            model.eval()(x)
            model.train()
for step, (x, y) in zip(range(60), forever(DataLoader(data, 32))):
    one_step(x, y)
    with open("alive.txt", "a") as log:
        print(sum(reference() is not None for reference in watched), file=log)
"""

BOUNDED = ["--allow-writes", "--steps", 20]


@pytest.mark.parametrize(
    "command, device",
    [
        (["profile", *BOUNDED], 'device = "cpu"'),
        (["memory", "profile", *BOUNDED], 'device = "cpu"'),
        (["record"], ON_DEVICE),
    ],
    ids=["profile", "memory", "record"],
)
def test_no_frame_of_the_scripts_outlives_its_call(command, device):
    done = run(*command, "--", *torch_script(device + TRAINING))
    alive = Path("alive.txt").read_text().split()
    assert len(alive) >= 19 and set(alive) == {"0"}, done.stderr
