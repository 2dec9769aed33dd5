"""`attach` and `with stepscope.profile()` beside a real driver."""

import json
import subprocess

from gpu_support import DEVICE, MODEL, alone, needs_device, needs_gpu
from support import ask, started, torch_script

pytestmark = needs_device


@alone
@needs_gpu
def test_a_busy_device_is_seen_from_outside():
    loop = "learn(optimizer, x, y).item()\nprint(flush=True)\nwhile True:\n    learn(optimizer, x, y).item()\n"
    with started(torch_script(MODEL + loop)) as job:
        answer = ask("attach", job.pid)
    assert (answer["state"], answer["device"]) == ("running", "cuda") and answer["phases"]["host_sync"] > 0.5
    assert answer["device_time"]["busy_share"] > 0.7


@alone
@needs_gpu
def test_a_kernel_that_does_not_end_is_a_wait_for_the_device():
    with started(torch_script(MODEL + "torch.cuda._sleep(2 * 10**10)\nprint(flush=True)\nfloat(x[0, 0])\n")) as job:
        answer = ask("attach", job.pid, "--seconds", 2)
    assert answer["state"] == "stuck" and "waiting for the GPU" in answer["findings"][0]["evidence"]


def test_a_block_finds_the_device_of_an_older_model_each_time():
    blocks = """
import json, stepscope
learn(optimizer, x, y).item()
for _ in range(2):
    with stepscope.profile() as run:
        for _ in range(20):
            last = learn(optimizer, x, y).item()
    print(json.dumps([run.result["device"], run.result["steps"]["total"], abs(run.result["loss"]["last"] / last - 1)]))
"""
    lines = subprocess.check_output(torch_script(MODEL + blocks), text=True).splitlines()
    assert [(device, steps, error < 1e-6) for device, steps, error in map(json.loads, lines)] == [
        (DEVICE, 20, True)
    ] * 2
