"""Real code prints the same, to the last bit, and ends the same: alone, under `record` and under `profile`."""

import re

import pytest
from differential import check, plain
from support import CUDA_PYTHON

each_device = pytest.mark.parametrize("device", ["cpu", "queued"])


@pytest.mark.parametrize("stamp", ["W101 01:59:15.146073788", "W1231 23:59:15.1", "W0101 01:59:18.710000 17590"])
def test_log_lines_compare_equal_on_any_date(stamp):
    assert plain(f"[{stamp} group.hpp:1006] Warning") == "[ group.hpp:1006] Warning"


@pytest.mark.parametrize("device", ["cpu", pytest.param("queued", marks=pytest.mark.full)])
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
