"""`stepscope.profile_model` on real models."""

import copy
import subprocess
import sys

import pytest
import stepscope
import torch
from support import finding
from torch import nn


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def profile(model, shape=(16, 8), **options):
    model = model if isinstance(model, nn.Module) else Function(model)
    return stepscope.profile_model(model, lambda: torch.randn(shape), steps=2, warmup_steps=1, **options)


def sources(answer, wanted):
    found = finding(answer, wanted)
    return {place["source"] for place in found["where"]} if found else set()


def test_a_loop_over_the_batch_comes_first_with_its_lines(capsys):
    def forward(batch):
        out = torch.empty_like(batch)
        for i in range(len(batch)):
            out[i] = batch[i].sin() * 1
        return out

    answer = profile(forward)
    assert answer["diagnosis"]["bottlenecks"] == ["python_batch_loop", "redundant_ops"]
    assert answer["diagnosis"]["primary_bottleneck"] == "python_batch_loop"
    assert sources(answer, "python_batch_loop") == {"out[i] = batch[i].sin() * 1"}
    assert answer["step_time_ms"]["n"] == 2
    assert f"test_profile_model.py:{forward.__code__.co_firstlineno + 3}" in capsys.readouterr().out


def test_as_many_time_steps_as_rows_are_tiny_operators_not_a_batch_loop():
    def forward(batch):
        state = batch[:, 0]
        for step in batch.unbind(1):
            state = torch.tanh(state + step)
        return state

    answer = profile(forward, (16, 16, 4))
    assert answer["diagnosis"]["bottlenecks"] == ["tiny_ops"]
    assert sources(answer, "tiny_ops") == {"state = torch.tanh(state + step)"}


def test_only_operators_that_change_nothing_are_redundant():
    def forward(x):
        a = x + 0
        b = 1.0 * x
        c = x**1
        mask = (x > 0) * 1.0
        floor = torch.div(x, 1, rounding_mode="floor")
        return a, b, c, mask, floor, 0 - x, x * 0, x + 1, 1 / x

    assert sources(profile(forward), "redundant_ops") == {"a = x + 0", "b = 1.0 * x", "c = x**1"}


def test_branches_are_told_from_other_reads():
    def forward(x):
        if x.sum() > 0:
            x = -x
        x = x if x.max().item() > 100 else x.abs()
        scale = x.mean().item()
        kept = x[x > 0]
        if x.shape[0] > 1:
            x = x[torch.tensor([0, 1])]
        return kept * scale

    answer = profile(forward)
    assert sources(answer, "data_dependent_branch") == {"if x.sum() > 0:", "x = x if x.max().item() > 100 else x.abs()"}
    assert sources(answer, "host_sync_in_loop") == {"scale = x.mean().item()", "kept = x[x > 0]"}
    assert finding(answer, "host_sync_in_loop")["basis"] == "prior"


@pytest.mark.parametrize(
    "model, shape, dominant",
    [
        (lambda: nn.Linear(512, 512, bias=False), (512, 512), "compute"),
        (lambda: nn.Linear(2048, 2048), (1, 2048), "memory"),
        (lambda: nn.Sequential(nn.GELU(), nn.LayerNorm(512)), (512, 512), "memory"),
        (lambda: nn.Linear(8, 8), (4, 8), "overhead"),
    ],
)
def test_a_sound_model_is_told_what_dominates(model, shape, dominant):
    diagnosis = profile(model(), shape)["diagnosis"]
    assert (diagnosis["bottlenecks"], diagnosis["primary_bottleneck"], diagnosis["dominant"]) == ([], None, dominant)


def test_under_inference_mode():
    model = nn.Linear(512, 512, bias=False)
    with torch.inference_mode():
        assert profile(model, (512, 512))["diagnosis"]["dominant"] == "compute"
        answer = profile(lambda x: x * 1 if x.abs().sum() > 0 else x)
    assert set(answer["diagnosis"]["bottlenecks"]) == {"redundant_ops", "data_dependent_branch"}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_model():
    model = torch.jit.script(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)))
    before = copy.deepcopy(model.state_dict())
    assert profile(model)["operators_per_step"] >= 2
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


class Restless(nn.Module):
    def __init__(self, fails_at):
        super().__init__()
        self.table = nn.Embedding(4, 8, max_norm=0.1)
        self.layers = nn.Sequential(nn.BatchNorm1d(8), nn.Dropout(), nn.Dropout().eval(), nn.Linear(8, 2))
        self.register_buffer("total", torch.zeros(()))
        self.register_buffer("positions", torch.arange(4).expand(2, 4))
        self.calls, self.fails_at = 0, fails_at

    def forward(self, x):
        self.calls += 1
        self.total = self.total + 1
        if self.calls == self.fails_at:
            raise ArithmeticError
        return self.layers(x + self.table(self.positions).mean())


@pytest.mark.parametrize("fails_at", [None, 2, 5])
def test_the_model_is_left_as_it_was(fails_at):
    model = Restless(fails_at)
    model.table.weight.grad = torch.ones(4, 8)
    before, total, random_state = copy.deepcopy(model), model.total, torch.get_rng_state()
    if fails_at:
        with pytest.raises(ArithmeticError):
            profile(model)
    else:
        profile(model)
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert [m.training for m in model.modules()] == [m.training for m in before.modules()]
    assert model.calls == 0 and model.total is total and torch.equal(torch.get_rng_state(), random_state)
    assert model.table.weight.grad.eq(1).all() and model.layers[3].weight.grad is None


def test_a_pending_backward_still_runs():
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))
    twin, x = copy.deepcopy(model), torch.randn(16, 8)
    loss = model(x).pow(3).sum()
    profile(model)
    loss.backward()
    twin(x).pow(3).sum().backward()
    assert torch.equal(model[0].weight.grad, twin[0].weight.grad)


def test_a_model_that_has_to_move_is_copied():
    model = nn.Linear(8, 8)
    assert profile(model, device="meta")["device"] == "meta" and model.weight.is_cpu


@pytest.mark.parametrize("batch", [(torch.ones(4, 2), torch.ones(4)), {"y": torch.ones(4), "x": torch.ones(4, 2)}])
def test_several_inputs(batch):
    model = Function(lambda x, y: [row * weight for row, weight in zip(x, y, strict=True)])
    answer = stepscope.profile_model(model, lambda: batch, steps=1)
    assert answer["diagnosis"]["primary_bottleneck"] == "python_batch_loop"


def test_a_fixed_batch_size_is_not_checked_for_loops():
    assert any(
        limit.startswith("Not checked") and limit.endswith(": python_batch_loop.")
        for limit in profile(lambda x: x.view(16, 8))["limits"]
    )


@pytest.mark.full
def test_a_compiled_model_stays_compiled():
    graphs = []

    def backend(graph, inputs):
        return lambda *args: (graphs.append(1), graph(*args))[1]

    model = torch.compile(Function(lambda x: x.sin() * 1), backend=backend)
    answer = profile(model)
    assert not answer["findings"] and any("compiled" in limit for limit in answer["limits"])
    model(torch.randn(16, 8))
    assert len(graphs) == 4


@pytest.mark.full
def test_a_library_model_has_no_false_faults():
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=32, n_head=2, vocab_size=50))
    answer = stepscope.profile_model(model, lambda: {"input_ids": torch.randint(50, (2, 8))}, steps=1)
    assert not {"python_batch_loop", "redundant_ops"} & set(answer["diagnosis"]["bottlenecks"])
    assert "transformers" in finding(answer, "tiny_ops")["where"][0]["file"]
    assert not any("not checked" in limit.lower() for limit in answer["limits"])


@pytest.mark.parametrize(
    "arguments, error, cause",
    [
        ((len, list), TypeError, "torch.nn.Module"),
        ((nn.ReLU(), torch.ones(1)), TypeError, "input_generator"),
        ((nn.ReLU(), list, 0), ValueError, "steps"),
        ((nn.LazyLinear(2), list), ValueError, "lazy"),
    ],
)
def test_bad_arguments(arguments, error, cause):
    with pytest.raises(error, match=cause):
        stepscope.profile_model(*arguments)


def test_importing_the_package_imports_nothing_heavy():
    check = "import sys, stepscope; print([name for name in ('torch', 'stepscope._model') if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[]\n"
