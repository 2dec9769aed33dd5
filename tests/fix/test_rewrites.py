"""What the rewrites write computes what the original did. test_rewrites.c checks that they write these patches."""

import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

STORED = Path(__file__).parent / "rewrites"


def before_and_after(name, folder):
    script = shutil.copyfile(STORED / f"{name}.txt", folder / "script.py")
    before = runpy.run_path(script)
    subprocess.run(["patch", "-s", "-p1", "-i", STORED / f"{name}.patch"], cwd=folder, check=True)
    return before, runpy.run_path(script)


@pytest.fixture(scope="module")
def attention(tmp_path_factory):
    return before_and_after("attention", tmp_path_factory.mktemp("attention"))


def outcome(kind, rate, training, length, extra):
    torch.manual_seed(0)
    layer = kind(rate).train(training)
    x = torch.randn(length % 3 + 1, length, 16, requires_grad=True)
    arguments = {
        "padding": torch.arange(length) > torch.arange(len(x))[:, None] + 2,
        "past": torch.randn(len(x), 4, 16),
    }
    y = layer(x, *([arguments[extra]] if extra else []))
    (y * torch.randn(y.shape)).sum().backward()
    return y, x.grad, [parameter.grad for parameter in layer.parameters()]


@pytest.mark.parametrize(
    "name, extra, lengths",
    [
        *[(name, None, (1, 5, 12)) for name in ("Decoder", "WithCache", "ScaledQueries", "OptionalMask", "Window")],
        *[(name, None, (1, 5, 12)) for name in ("SeveralMasks", "HeadsLast", "ScaledAfterMask")],
        *[(name, "padding", (1, 5, 12)) for name in ("OneHead", "OptionalMask", "SeveralMasks")],
        ("WithCache", "past", (1,)),
    ],
)
def test_fused_attention_agrees_in_each_mode_and_at_each_length(attention, name, extra, lengths):
    """On the CPU, both ways of writing it draw the same numbers for dropout."""
    before, after = (script[name] for script in attention)
    assert "scaled_dot_product_attention" in after.forward.__code__.co_names
    for length in lengths:
        for rate, training in (0.0, True), (0.5, True), (0.5, False):
            case = rate, training, length, extra
            torch.testing.assert_close(outcome(after, *case), outcome(before, *case), atol=1e-4, rtol=1e-4)


def test_stacked_rewrites_leave_a_later_phase_and_evaluation_as_they_were(tmp_path):
    before, after = before_and_after("training", tmp_path)
    torch.testing.assert_close(after["main"](), before["main"](), atol=0, rtol=0)
    assert after["cached_table"].cache_info().misses == 4
