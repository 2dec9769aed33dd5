"""Real code prints the same, to the last bit, and ends the same: alone, under `record` and under `profile`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import CUDA_PYTHON, ROOT, output_of, profile, run

SCRIPTS = ROOT / "tests" / "unchanged"
each_device = pytest.mark.parametrize("device", ["cpu", "queued"])


def plain(stderr):
    """Without the colours that a terminal gets, and the time and process id in PyTorch's log lines."""
    return re.sub(r"\x1b\[[\d;]*m|W\d{4} [\d:.]+( \d+)?", "", stderr)


def check(names, device, steps, python=sys.executable, exit_code=0):
    """Returns what the scripts printed. They take at least this many `steps`."""
    command = ["env", "--default-signal", python, SCRIPTS / "in_turn.py", device, *names]
    alone = subprocess.run(command, capture_output=True, text=True)
    assert alone.returncode == exit_code, alone.stderr[-3000:]
    assert "loss" in alone.stdout and "weights" in alone.stdout

    recorded = run("record", "--quiet", "--", *command)
    assert recorded.stdout.splitlines() == alone.stdout.splitlines()
    assert plain(recorded.stderr) == plain(alone.stderr) and recorded.returncode == exit_code
    (report,) = Path(".stepscope/runs").glob("*-record/report.json")

    profiled = profile(command, "--warmup-steps", 4, "--steps", 10_000, exit_code=int(exit_code != 0))
    assert output_of(profiled).splitlines() == alone.stdout.splitlines()
    assert plain(output_of(profiled, "stderr")) == plain(alone.stderr)
    assert (profiled["error"] or {"exit_code": 0})["exit_code"] == exit_code

    for answer in json.loads(report.read_text()), profiled:  # the recorder was at work
        assert answer["steps"]["total"] >= steps and answer["device"] == device and answer["phases"]["backward"] > 0
        assert not [limit for limit in answer["limits"] if "switched itself off" in limit or "Not recorded" in limit]
    return alone.stdout


@each_device
def test_frameworks_and_the_parts_of_pytorch(device, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")  # as `profile` does, which Hugging Face's Trainer mentions
    names = ["hugging_face.py", "lightning_fit.py", "distributed_tensors.py", "compiled.py", "pytorch_parts.py"]
    output = check(names, device, 100, exit_code=15)
    assert f"trainer on {device}" in output and f"lightning_fit.py\n{device}" in output and "DTensor" in output
    assert "Boxes'> <class '__main__.Boxes'>" in output and "UninitializedParameter" in output
    assert "closure True" in output and output.splitlines()[-1].startswith("stopped")


def test_every_function_is_found_as_it_is_alone(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    output = check(["lookups.py"], "queued", 8)
    assert int(re.search(r"^overridden (\d+)", output, re.M)[1]) > 800 and "lost keys []" in output


@pytest.mark.full
@each_device
def test_torchvisions_transforms(device):
    assert "Image BoundingBoxes" in check(["transforms_v2.py"], device, 8, CUDA_PYTHON)
