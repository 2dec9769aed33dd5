"""The activations of each module in `memory profile`, against a count of its own, and the advice that follows."""

import json
import subprocess
import textwrap
from pathlib import Path

import pytest
from support import ask, finding, output_of, run, torch_script, two_ranks

MIB = 2**20

# With "count", a plain run counts what autograd saves with hooks. With "plain", it only trains.
TRAIN = """
def count(model, forward):
    tensors = [*model.parameters(), *model.buffers()]
    seen, under_way, kept = {t.untyped_storage().data_ptr(): t for t in tensors}, [], {}
    def enter(name):
        under_way.append(name)
        kept.setdefault(name, 0)
    def leave(*_):
        under_way.pop()
    for name, module in model.named_modules():
        module.register_forward_pre_hook(lambda *_, name=name: enter(name))
        module.register_forward_hook(leave)
    def pack(tensor):
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in seen:
            seen[storage.data_ptr()] = tensor
            for name in under_way:
                kept[name] += storage.nbytes() / 2**20
        return tensor
    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        forward()
    print(__import__("json").dumps(kept))
def train(model, forward, micro_batches=1):
    if "count" in sys.argv:
        return count(model, forward)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(4):
        for _ in range(micro_batches):
            loss = forward()
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(loss.item().hex(), allocations.counters()[1], flush=True)
"""

TRANSFORMER = """
from torch.utils.checkpoint import checkpoint
class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(32, 96)
    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        if "fused" in sys.argv:
            return nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        weights = torch.softmax(torch.einsum("bhid,bhjd->bhij", q, k) * 8**-0.5, dim=3)
        return torch.einsum("bhij,bhjd->bihd", weights, v).flatten(2)
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(32), Attention()
        self.mlp = nn.Sequential(nn.Linear(32, 128), nn.GELU(), nn.Linear(128, 32))
    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.layers = nn.Linear(16, 32), nn.ModuleList(Block() for _ in range(4))
    def forward(self, x):
        x = self.embed(x)
        for layer in self.layers:
            is_checkpointed = {"checkpoint", "reentrant"} & set(sys.argv)
            x = checkpoint(layer, x, use_reentrant="reentrant" in sys.argv) if is_checkpointed else layer(x)
        return x
model, batch = Model(), torch.randn(4, 128, 16)
def forward():
    return model(batch).square().mean()
"""
SCORES_MIB = 4 * 4 * 4 * 128 * 128 * 4 / MIB
HIDDEN_MIB = 4 * 128 * 32 * 4 / MIB


def training(*parts):
    tap = "from stepscope._native import allocations\nif 'plain' in sys.argv:\n    allocations.start(False, 0)\n"
    return torch_script(tap + TRAIN + "".join(map(textwrap.dedent, parts)))


def memory(command, *flags, steps=4, exit_code=0):
    return ask("memory", "profile", "--steps", steps, command=[*command, *flags], exit_code=exit_code)


def plainly(command, *flags):
    done = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def kept(answer):
    return {module["name"]: module["activation_mib"] for module in answer["modules"]}


def counted(command, *flags):
    return pytest.approx(json.loads(plainly(command, "count", *flags)), abs=1e-4)


def forward_mib(answer):
    return answer["indicators"]["largest_forward_increase_mib"]


def test_modules_match_a_count_with_hooks_and_the_advice_comes_in_order():
    command = training(TRANSFORMER, "train(model, forward, micro_batches=2)")
    answer = memory(command)
    assert kept(answer) == counted(command) and answer["rank_reports"][0]["modules"] == answer["modules"]
    assert {module["calls"] for module in answer["modules"]} == {1}
    assert answer["outside_modules_mib"] == HIDDEN_MIB
    found = finding(answer, "activation_memory")
    remedies = "scaled_dot_product_attention", "checkpoint `layers.*`", "smaller batches"
    assert sorted(remedies, key=found["suggestion"].index) == list(remedies)
    numbers = found["numbers"]
    assert (numbers["attention_module"], numbers["attention_scores_mib"]) == ("layers.*.attention", SCORES_MIB)
    assert (numbers["block"], numbers["block_type"]) == ("layers.*", "Block")
    assert numbers["checkpoint_saving_mib"] == pytest.approx(4 * (kept(answer)["layers.0"] - HIDDEN_MIB))
    assert found["where"][0]["source"].startswith("weights = torch.softmax")
    [mlp] = [block for block in answer["blocks"] if block["name"] == "layers.*.mlp"]
    assert (mlp["calls"], mlp["activation_mib"]) == (4, 4 * 9 * HIDDEN_MIB)
    assert "layers.*.mlp " in run("diagnose").stdout and "layers.*.mlp" in Path(answer["report_html"]).read_text()

    capture = max(Path(answer["run_dir"], "captures").iterdir(), key=lambda file: file.read_bytes().count(b'"caller"'))
    capture.write_bytes(capture.read_bytes().replace(b'"caller":0,', b'"caller":9,'))
    again = ask("diagnose")
    assert again["modules"] == [] and any("graph is damaged" in limit for limit in again["limits"])


@pytest.mark.full
@pytest.mark.parametrize("how", ["checkpoint", "reentrant"])
def test_a_checkpointed_block_keeps_only_its_input(how):
    answer = memory(training(TRANSFORMER, "train(model, forward)"), how)
    assert kept(answer)["layers.2"] == pytest.approx(HIDDEN_MIB if how == "checkpoint" else 0, abs=1e-4)
    assert kept(answer)[""] == pytest.approx(4.5 * HIDDEN_MIB, rel=0.1)  # with the states of the random generator
    assert {module["calls"] for module in answer["modules"]} == {1}
    assert all(found["suggestion"].startswith("Use smaller batches and") for found in answer["findings"])


@pytest.mark.full
def test_the_savings_come_true():
    command = training(TRANSFORMER, "train(model, forward)")
    before, fused, checkpointed = memory(command), memory(command, "fused"), memory(command, "checkpoint")
    numbers = finding(before, "activation_memory")["numbers"]
    assert forward_mib(before) - forward_mib(fused) == pytest.approx(numbers["attention_scores_mib"], rel=0.15)
    assert forward_mib(before) - forward_mib(checkpointed) == pytest.approx(numbers["checkpoint_saving_mib"], rel=0.01)
    assert finding(fused, "activation_memory")["suggestion"].startswith("Checkpoint `layers.*`")


@pytest.mark.parametrize("flags", [[], pytest.param(["checkpoint"], marks=pytest.mark.full)])
def test_losses_and_peak_are_those_of_a_plain_run(flags):
    command = training("del X, Y, data, model\n", TRANSFORMER, "train(model, forward)")
    assert output_of(memory(command, *flags, steps=6)) == plainly(command, "plain", *flags)


def test_what_only_looks_like_attention_is_left_alone():
    """A router, scores that the loss also uses, capped scores, a softmax over the queries, and a dataset's view."""
    command = training("""
        class Odd(nn.Module):
            def __init__(self):
                super().__init__()
                self.q, self.router = nn.Linear(16, 16), nn.Linear(16, 256)
            def forward(self, x):
                q = self.q(x)
                routed = self.router(q).softmax(-1) @ q
                penalised = (q @ q.mT).softmax(-1)
                capped = (q @ q.mT).tanh().softmax(-1) @ q
                slots = (q @ q.mT).softmax(1) @ q
                return (routed + penalised @ q + capped + slots).mean() + penalised.amax()
        model, dataset = Odd(), torch.randn(64, 256, 16)
        train(model, lambda: model(dataset[:4]))
    """)
    answer = memory(command)
    assert finding(answer, "activation_memory")["suggestion"].startswith("Use smaller batches")
    assert kept(answer)["q"] == 4 * 256 * 16 * 4 / MIB


@pytest.mark.full
@pytest.mark.parametrize(
    "dropout, need_weights, advice",
    [
        (0, True, "Call `MultiheadAttention` with `need_weights=False`. "),
        (0.1, False, "Let `scaled_dot_product_attention` use its fused kernel; on the CPU"),
        (0, False, "Use smaller batches"),
    ],
)
def test_multihead_attention(dropout, need_weights, advice):
    command = training(f"""
        model, x = nn.MultiheadAttention(32, 4, dropout={dropout}), torch.randn(256, 4, 32)
        train(model, lambda: model(x, x, x, need_weights={need_weights})[0].mean())
    """)
    assert finding(memory(command), "activation_memory")["suggestion"].startswith(advice)


LLAMA = """
from transformers import LlamaConfig, LlamaForCausalLM
sizes = dict(hidden_size=32, intermediate_size=64, num_hidden_layers=3, num_attention_heads=4, num_key_value_heads=2)
model = LlamaForCausalLM(LlamaConfig(vocab_size=64, attn_implementation=sys.argv[-1], **sizes))
text = torch.randint(64, (2, 256))
"""


@pytest.mark.full
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_a_hugging_face_llama(attention):
    command = training(LLAMA, "train(model, lambda: model(input_ids=text, labels=text).loss)")
    answer = memory(command, attention)
    assert kept(answer) == counted(command, attention)
    found = finding(answer, "activation_memory")
    assert ('attn_implementation="sdpa"' in found["suggestion"]) == (attention == "eager")
    assert found["numbers"].get("attention_scores_mib") == (6 if attention == "eager" else None)
    assert found["numbers"]["block"] == "model.layers.*" and "gradient_checkpointing_enable" in found["suggestion"]
    body = "model.gradient_checkpointing_enable()\ntrain(model, lambda: model(input_ids=text, labels=text).loss)"
    saved = forward_mib(answer) - forward_mib(memory(training(LLAMA, body), attention))
    assert saved == pytest.approx(found["numbers"]["checkpoint_saving_mib"], rel=0.15)


@pytest.mark.full
def test_lightning_and_ddp_give_the_names_of_the_model():
    expected = json.loads(plainly(training(TRANSFORMER, "train(model, forward)"), "count"))
    task = """
        import lightning
        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = model
            def training_step(self, batch):
                return forward()
            validation_step = training_step
            def configure_optimizers(self):
                return sgd()
        lightning.Trainer(logger=False, accelerator="cpu").fit(Task(), DataLoader(data), DataLoader(data))
    """
    in_task = {f"net.{name}".rstrip("."): mib for name, mib in expected.items()}
    assert kept(memory(training(TRANSFORMER, task))) == pytest.approx(in_task, abs=1e-4)
    wrapped = """
        torch.distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
        train(model, forward)
    """
    answer = memory(two_ranks(training(TRANSFORMER, wrapped)))
    assert [kept(rank) for rank in answer["rank_reports"]] == [pytest.approx(expected, abs=1e-4)] * 2
    assert [answer["modules"][0][key] for key in ("name", "type", "calls")] == ["", "Model", 1]


@pytest.mark.full
@pytest.mark.parametrize(
    "how, rows",
    [
        ("model = torch.compile(model, backend='aot_eager')", 1),
        ("for layer in model.layers: layer.compile(backend='aot_eager')", 6),
    ],
)
def test_a_compiled_module_is_one_row(how, rows):
    after = "\nprint(torch._dynamo.utils.counters['stats'], torch._dynamo.utils.counters['graph_break'])"
    command = training("del X, Y, data, model\n", TRANSFORMER, how, "\ntrain(model, forward)", after)
    answer = memory(command, steps=6)
    assert len(answer["modules"]) == rows and kept(answer)[""] == pytest.approx(forward_mib(answer), rel=0.03)
    assert any("compiled code" in limit for limit in answer["limits"])
    assert output_of(answer) == plainly(command, "plain")


@pytest.mark.full
def test_a_device_has_the_same_figures_and_the_line():
    """The stand-in answers from the CPU's tensors."""
    device = """
        import types
        from stepscope._recorder.memory import Device, Memory
        def snapshot():
            return allocations.snapshot()["segments"]
        def allocated(_):
            allocations.start(True, 0)
            return allocations.counters()[0]
        cuda = types.SimpleNamespace(
            memory_allocated=allocated, memory_reserved=allocated, memory_snapshot=snapshot,
            max_memory_allocated=lambda _: allocations.counters()[1], mem_get_info=lambda _: (2**30, 2**31),
            is_current_stream_capturing=bool, memory=types.SimpleNamespace(_record_memory_history=lambda **_: None))
        Device.of = lambda *_: Device(cuda, torch.device("cuda", 0))
        Memory._is_measured.__code__ = (lambda self, storage: storage is not None).__code__
        train(model, forward)
    """
    command = training(TRANSFORMER, device)
    answer = memory(command)
    assert answer["preset"] == "cuda" and kept(answer) == counted(command)
    assert finding(answer, "activation_memory")["where"][0]["source"].startswith("weights = torch.softmax")


@pytest.mark.full
def test_the_largest_pass_counts_with_several_models_and_backward_passes():
    command = training("""
        generator = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 64))
        critic, optimizer = nn.Sequential(nn.Linear(64, 8), nn.Tanh()), sgd()
        for step in range(12):
            fake = generator(torch.randn(1024 if step == 8 else 64, 16))
            critic(fake.detach()).mean().backward()
            critic(fake).mean().backward()
            optimizer.step()
    """)
    rows = {name: mib * MIB / 4 / 1024 for name, mib in kept(memory(command, steps=12)).items()}
    assert sorted(rows[name] for name in ("", "Sequential:")) == [64 + 8, 16 + 64]


@pytest.mark.full
def test_a_forward_pass_that_runs_out_of_memory_is_counted_as_far_as_it_got():
    greedy = """
        model.layers[3].mlp[1].forward = lambda x: torch.empty(2**60, dtype=torch.uint8)
        train(model, forward)
    """
    answer = memory(training(TRANSFORMER, greedy), exit_code=1)
    assert finding(answer, "activation_memory")["numbers"]["attention_scores_mib"] == SCORES_MIB
    assert "scaled_dot_product_attention" in answer["next_step"]
    assert any("failed on the way" in limit for limit in answer["limits"])


@pytest.mark.full
def test_graphs_from_several_threads_are_not_checked():
    command = training("""
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        train(model, lambda: (model(X) + pool.submit(model, X).result()).mean())
    """)
    answer = memory(command)
    assert answer["modules"] == [] and any("several threads" in limit for limit in answer["limits"])


@pytest.mark.full
def test_ten_thousand_modules_are_bounded_and_no_leak():
    command = training("""
        model = nn.Sequential(*(nn.Sequential(nn.Linear(16, 16), nn.Tanh()) for _ in range(3334)))
        optimizer = sgd()
        while True:
            learn(optimizer, X[:32], Y[:32])
    """)
    answer = memory(command, steps=12)
    assert len(answer["modules"]) == 10_003 and kept(answer)[""] == pytest.approx(3335 * 32 * 16 * 4 / MIB)
    assert [block["name"] for block in answer["blocks"]] == ["", "*", "*.*"] and not finding(answer, "memory_leak")
    assert sum(file.stat().st_size for file in Path(answer["run_dir"], "captures").iterdir()) < 16 * MIB
