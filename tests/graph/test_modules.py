"""Time and FLOPs by module and line, on models whose truth is known."""

import subprocess

import pytest
from inside import WINDOW, by_name, command, inside_findings, inspected, times
from support import CUDA_PYTHON, SHORT, ask, output_of, profile, run, torch_script, two_ranks

full = pytest.mark.full


def check_known_times(answer, passes=1, recomputes=False):
    """A busy machine stretches the window, and the model's times with it, so they are checked against each other."""
    model, step_ms = answer["model"], answer["step_time_ms"]["mean"]
    modules, blocks = by_name(model["modules"]), by_name(model["blocks"])
    forward, backward = (step_ms * answer["ranks"][0]["phases"][phase] for phase in ("forward", "backward"))
    head, mixes = times(modules["head"]), times(blocks["blocks.*.mix"])
    in_backward, truth = head[1] + mixes[1] + mixes[2], 28 if recomputes else 19
    assert head[0] / (head[0] + mixes[0]) == pytest.approx(12 / 21, abs=0.1) and head[2] == 0
    parts = head[1] / in_backward, mixes[1] / in_backward, mixes[2] / in_backward
    assert parts == pytest.approx((1 / truth, 18 / truth, 9 / truth * recomputes), abs=0.1)
    assert times(modules[""])[0] == pytest.approx(forward, rel=0.1)
    assert sum(times(modules[""])[1:]) == pytest.approx(backward, rel=0.1)
    assert model["inspected"]["forward_ms"] >= 21 * passes and model["inspected"]["backward_ms"] >= 19 * passes

    assert [modules[name]["calls"] for name in ("", "blocks", "blocks.2.out", "MSELoss")] == [passes, 0, passes, passes]
    assert "unused" not in modules and "Identity" not in modules
    assert (blocks["blocks.*.mix"]["modules"], blocks["blocks.*.mix"]["calls"]) == (3, 3 * passes)
    each = [times(modules[f"blocks.{number}.mix"]) for number in range(3)]
    assert times(blocks["blocks.*.mix"]) == pytest.approx(tuple(map(sum, zip(*each, strict=True))))
    assert model["lines"][0]["source"].endswith("# kernel")
    assert (model["lines"][0]["recompute_ms"] > 0) == recomputes
    assert model["bound"] == "unseen" and "Healthy" not in answer["verdict"]


def test_backward_goes_to_the_module_that_caused_it():
    answer = inspected("known.py")
    check_known_times(answer)
    assert answer["model"]["flops_per_step"] == 2 * 4 * 8 * 8 * (2 + 3 * 3)
    assert ask("diagnose")["model"] == answer["model"]
    shown = run("diagnose").stdout
    assert "blocks.*.mix  3 x Costs" in shown and "known.py:44" in shown


@pytest.mark.parametrize("kind", ["reentrant", pytest.param("plain", marks=full)])
def test_recomputing_is_told_apart(kind):
    check_known_times(inspected("known.py", "checkpoint", kind), recomputes=True)


@full
def test_accumulation_inside_the_scripts_own_dispatch_mode():
    check_known_times(inspected("known.py", "accumulate", "mode"), passes=2)


@full
def test_ddp_adds_nothing_to_the_names():
    check_known_times(profile(two_ranks(command("known.py")), *WINDOW))


def test_inspected_steps_compute_the_same_and_count_as_pytorch_does():
    alone = subprocess.check_output(command("layers.py", 24), text=True).splitlines()
    answer = inspected("layers.py", 24)
    printed = output_of(answer).splitlines()
    assert len(printed) >= 10 + answer["model"]["inspected"]["steps"] and printed[:-1] == alone[: len(printed) - 1]
    assert "Error" not in output_of(answer, "stderr") and not [each for each in answer["limits"] if "early" in each]
    counted = int(subprocess.check_output(command("layers.py", "count")))
    assert answer["model"]["flops_per_step"] == pytest.approx(counted, rel=0.01)


COMPILED_ROWS = {
    "model": "",
    "in_place": "",
    "child": "body",
    "function": "<compiled.py:30>",
    "step": "<compiled.py:54>",
}


@pytest.mark.parametrize(
    ("what", "backend"),
    [
        ("function", "aot_eager"),
        *(pytest.param(what, "aot_eager", marks=full) for what in ("model", "in_place", "child", "step")),
        *(pytest.param("model", backend, marks=full) for backend in ("eager", "inductor")),
    ],
)
def test_a_compiled_region_is_one_row_and_is_not_compiled_again(what, backend):
    answer = inspected("compiled.py", what, backend)
    model = answer["model"]
    (row,) = (row for row in model["modules"] if row["compiled"])
    assert row["name"] == COMPILED_ROWS[what] and row["flops"] is None and min(times(row)[:2]) > 0
    assert len({line.split()[0] for line in output_of(answer).splitlines()}) == 1
    assert model["flops_per_step"] is None and "Healthy" not in answer["verdict"]
    assert any("A compiled region is one row" in limit for limit in answer["limits"])
    if what in ("child", "function"):  # what runs after the region is logged again
        assert by_name(model["modules"])["stem"]["flops"] == 2 * 2 * 256**3


@pytest.mark.full
def test_healthy_is_said_only_after_a_look_inside():
    wide = "model = nn.Sequential(nn.Linear(16, 1024), nn.ReLU(), nn.Linear(1024, 256))\noptimizer = sgd()\n"
    script = torch_script(wide + "for _ in range(40):\n    learn(optimizer, X, Y)")
    answer = profile(script, *WINDOW)
    model = answer["model"]
    assert answer["verdict"].startswith("Healthy") and "measured peak" in answer["verdict"]
    assert model["utilization"] == pytest.approx(model["flops_per_s"] / model["peak_flops_per_s"])
    assert 0.01 < model["utilization"] <= 1 and (model["bound"], model["dtype"]) == ("arithmetic", "float32")
    assert run("record", "--quiet", "--", *script).returncode == 0
    for other in ask("diagnose"), profile(script, *WINDOW, "--no-model"):
        assert other["model"] is None and "The model's modules were not profiled" in other["verdict"]
        assert any(limit.startswith("Not checked") and "unfused_attention" in limit for limit in other["limits"])


@full
def test_ten_thousand_modules():
    deep = "model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(10_000)))\noptimizer = sgd()\n"
    answer = profile(torch_script(deep + "while True:\n    learn(optimizer, X[:4], Y[:4])"), *WINDOW)
    model = answer["model"]
    assert len(model["modules"]) == 10_001 and [block["name"] for block in model["blocks"]] == ["", "*"]
    assert model["bound"] == "launches" and model["flops_per_step"] == 2 * 4 * 16 * 16 * (3 * 10_000 - 1)


def check_library(answer, *wanted):
    model = answer["model"]
    blocks = by_name(model["blocks"])
    counted = int(output_of(answer).split()[0])
    assert model["flops_per_step"] == pytest.approx(counted, rel=0.01) == blocks[""]["flops"]
    assert all(min(times(blocks[name])[:2]) > 0 and blocks[name]["flops"] > 0 for name in wanted)
    assert model["lines"][0]["source"].endswith("# called") and not inside_findings(answer)
    return blocks


@pytest.mark.parametrize("options", ["checkpoint", *(pytest.param(each, marks=full) for each in ("", "reentrant"))])
def test_llama(options):
    blocks = check_library(inspected("libraries.py", "llama", options), "model.layers.*.self_attn", "lm_head")
    assert blocks["model.layers.*.mlp.up_proj"]["flops"] == (4 if options else 3) * 3 * 2 * 256 * 192 * 512
    assert (blocks["model.layers.*.mlp"]["recompute_ms"] > 0) == bool(options) and not blocks["lm_head"]["recompute_ms"]


@full
@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_llama_on_two_ranks(wrapper):
    check_library(profile(two_ranks(command("libraries.py", "llama", wrapper)), *WINDOW), "model.layers.*.mlp")


@full
def test_lora_has_no_needless_backward():
    check_library(inspected("libraries.py", "llama", "lora", "reentrant"), "base_model.model.model.layers.*.mlp")


@full
@pytest.mark.parametrize(
    ("name", "block"), [("vit_tiny_patch16_224", "blocks.*.attn"), ("torchvision:resnet18", "layer3.*.conv1")]
)
def test_image_models(name, block):
    check_library(inspected("libraries.py", name, python=CUDA_PYTHON), block)


@full
def test_lightning_names_modules_as_its_own_module_does():
    fit = """
import lightning
class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.loss = model, nn.CrossEntropyLoss()
    def training_step(self, batch):
        return self.loss(self.net(batch[0]), batch[1])
    def configure_optimizers(self):
        return sgd()
lightning.Trainer(logger=False, enable_checkpointing=False).fit(Task(), DataLoader(data, 8))
"""
    modules = by_name(profile(torch_script(fit), *SHORT)["model"]["modules"])
    assert list(modules) == ["", "net", "net.0", "net.1", "net.2", "loss"]
    assert modules["net.2"]["flops"] == 3 * 2 * 8 * 32 * 4 and modules["loss"]["backward_ms"] > 0
