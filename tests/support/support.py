"""Runs the installed stepscope on scripts that a test writes."""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RECORDINGS = ROOT.parent / "shared" / "data"
needs_recordings = pytest.mark.skipif(
    not RECORDINGS.is_dir(), reason="the public recordings are not beside the project"
)

# `make test-full` installs a CUDA build of PyTorch here, with torchvision. It runs without a GPU.
CUDA_PYTHON = ROOT / ".venv" / "cuda" / "bin" / "python"

# A window that ends by its step count alone, so that a busy machine changes no count.
SHORT = ("--warmup-steps", 4, "--steps", 12, "--seconds", 0)

PRELUDE = """\
import itertools, os, sys, time
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset
torch.manual_seed(0)
torch.set_num_threads(1)
X, Y = torch.randn(640, 16), torch.randint(4, (640,))
data = TensorDataset(X, Y)
model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
def forever(loader):
    while True:
        yield from loader
def learn(optimizer, x, y):
    loss = nn.functional.cross_entropy(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss
def sgd():
    return torch.optim.SGD(model.parameters(), lr=0.05)
"""


# The same without PyTorch, which starts much faster.
STEPS = """\
import itertools, os, sys, time, stepscope
def train(steps=None):
    for _ in itertools.islice(itertools.count(), steps):
        time.sleep(0.002)
        stepscope.step(samples=1)
"""


def run(*args, **options):
    return subprocess.run(["stepscope", *map(str, args)], capture_output=True, text=True, timeout=600, **options)


def ask(*args, command=(), exit_code=0):
    """The answer to `stepscope ARGS --json [-- COMMAND]`, which must be strict JSON."""
    done = run(*args, "--json", *(["--", *command] if command else []))
    assert done.returncode == exit_code, done.stderr[-2000:] + done.stdout[:1500]
    return json.loads(done.stdout, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def script(text, name="train.py", prelude=""):
    """Writes a script into the working directory, and returns the command that runs it."""
    Path(name).write_text(prelude + textwrap.dedent(text))
    return [sys.executable, name]


def torch_script(text, name="train.py"):
    """The same, after PRELUDE."""
    return script(text, name, PRELUDE)


def profile(command, *options, exit_code=0):
    return ask("profile", *(options or SHORT), command=command, exit_code=exit_code)


@contextlib.contextmanager
def recording(command, *options, **how):
    """Leaves nothing running: the group is this test's own."""
    words = ["stepscope", "record", "--quiet", *options, "--", *command]
    with subprocess.Popen(words, start_new_session=True, **how) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def descendants(pid):
    children = []
    for listed in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            children += map(int, listed.read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


@contextlib.contextmanager
def started(command, lines=1, **how):
    """A job that stepscope did not start, once it has printed so many lines. They are in `said`."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **how) as job:
        try:
            job.said = [job.stdout.readline() for _ in range(lines)]
            assert all(job.said), "the job ended"
            yield job
        finally:
            for pid in [job.pid, *descendants(job.pid)] if job.poll() is None else ():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def arms(baseline, candidate):
    return "--baseline", shlex.join(baseline), "--candidate", shlex.join(candidate)


def output_of(answer, stream="stdout"):
    return Path(answer["run_dir"], f"{stream}.log").read_text()


def finding(answer, wanted):
    """The finding with this id, or None."""
    return next((found for found in answer["findings"] if found["id"] == wanted), None)


def two_ranks(command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return [command[0], *launcher, *command[1:]]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
