"""What the rewrites write computes what the original did. test_rewrites.c checks that they write these patches."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import ask

STORED = Path(__file__).parent / "rewrites"
EXAMPLE = Path(__file__).parents[2] / "examples/language_model.py"

# Only the head is trained. The loop has other names for things than the function that built them.
PROBE = """\
import sys, torch
torch.set_num_threads(1)
def train(body, head, optimizer):
    for _ in range(10**6):
        optimizer.zero_grad()
        head(body(torch.randn(128, 512))).square().mean().backward()
        torch.nn.utils.clip_grad_norm_([*head.parameters(), *(body.parameters() if sys.argv[1:] else ())], 1e9)
        optimizer.step()
encoder, last = torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(4)]), torch.nn.Linear(512, 1)
train(encoder, last, torch.optim.SGD(last.parameters(), lr=0.01))
"""

# The augmentation is called first, and has more modules than the model. A compilation fails at once.
AUGMENTED = """\
import torch
torch.nn.Module.compile = None
net, augment = torch.nn.Linear(512, 512), torch.nn.Sequential(*[torch.nn.Identity() for _ in range(4)])
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
for _ in range(10**6):
    net(augment(torch.ones(256, 512))).mean().backward()
    optimizer.step()
"""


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


@pytest.mark.parametrize(
    "flags, reason", [([], "--budget"), pytest.param(["clip all"], "count in a norm", marks=pytest.mark.full)]
)
def test_a_profile_tells_freezing_what_it_needs(flags, reason):
    """The budget is a reason only for an edit that was made."""
    Path("train.py").write_text(PROBE)
    answer = ask("fix", "--budget", "0", "--steps", "10", command=[sys.executable, "train.py", *flags])
    assert reason in {each["id"]: each["reason"] for each in answer["suggestions"]}["needless_backward"]


@pytest.mark.full
def test_the_model_is_compiled_and_not_what_feeds_it():
    Path("train.py").write_text(AUGMENTED)
    answer = ask("fix", command=[sys.executable, "train.py"])
    assert "net.compile() at train.py:5" in [each["describe"] for each in answer["candidates"]]


@pytest.mark.full
def test_the_example_goes_from_slow_to_proven_faster():
    shutil.copyfile(EXAMPLE, "train.py")
    answer = ask("fix", "--budget", "1", command=[sys.executable, "train.py"])
    assert answer["proven"]["candidate"] == "fused_attention" and "is_causal=True" in answer["patch"]["diff"]
