"""`fix --goal memory`, and the check that a rewrite must pass. Each edit by itself is in test_memory_remedies.c."""

import json
import subprocess
from pathlib import Path

import pytest
from support import ask, script, torch_script

BRIEFLY = ("--warmup-steps", 2, "--steps", 10, "--seconds", 0, "--repeats", 2)

# Without torch.optim, whose import would double each start.
RUNS_OUT_IN_EVALUATION = """
import resource, torch
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(1, 512), torch.nn.ReLU(), torch.nn.Linear(512, 1))
def validate():
    model.eval()
    losses = [model(torch.zeros(20_000, 1)).mean() for _ in range(16)]
    model.train()
    return sum(losses).item()
for step in range(1, 10**6):
    loss = (model(torch.randn(8, 1)) - 1).square().mean()
    model.zero_grad()
    loss.backward()
    model[-1].bias.data -= 0.1 * model[-1].bias.grad
    if step == 5:
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 2**29,) * 2)
    if step == 10:
        print(validate())
"""
BLOCKS = """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(16, 256), nn.GELU(), nn.Dropout(0.1), nn.Linear(256, 16), {extra})
    def forward(self, x):
        return x + self.inner(x)
class Counting(nn.Module):
    calls = 0
    def forward(self, x):
        self.calls += 1
        return x + self.calls // 40
model = nn.Sequential(*[Block() for _ in range(6)], model)
"""
LIBRARY_BLOCKS = """
layer = nn.TransformerEncoderLayer(16, 2, 256, batch_first=True)
model = nn.Sequential(nn.Unflatten(1, (1, 16)), nn.TransformerEncoder(layer, 6), nn.Flatten(), model)
"""
LOOP = """
optimizer = sgd()
while True:
    learn(optimizer, X, Y)
"""
TRAINER = """
import transformers
config = transformers.GPT2Config(
    vocab_size=64, n_embd=32, n_layer=4, n_head=4, attn_pdrop=0.0, attn_implementation="eager"
)
arguments = transformers.TrainingArguments("out", use_cpu=True, report_to=[])
rows = [{"input_ids": row, "labels": row} for row in torch.randint(64, (400, 128))]
transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=rows).train()
"""
ATTENTION = """
class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(16, 48)
    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        weights = (q @ k.transpose(-2, -1) / 4).softmax(-1)
        return nn.functional.dropout(weights @ v, {rate})
model = Attention()
optimizer = sgd()
while True:
    model({batch}).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
# A stand-in for the fused kernel, which on a GPU draws other random numbers for its dropout.
KERNEL = """
import random
real = nn.functional.scaled_dot_product_attention
def fused(q, k, v, **options):
    nn.functional.dropout(q, {rate})
    return real(q, k, v * {factor}, **options)
nn.functional.scaled_dot_product_attention = fused
"""


def save(command, *options, exit_code=0):
    return ask("fix", "--goal", "memory", *BRIEFLY, *options, command=command, exit_code=exit_code)


def call_tool(name, arguments):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with subprocess.Popen(["stepscope", "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for method, params in ("initialize", hello), ("tools/call", {"name": name, "arguments": arguments}):
            print(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}), file=server.stdin)
            server.stdin.flush()
            reply = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == method)
    return reply["result"]["structuredContent"]


def test_a_script_that_runs_out_of_memory_is_made_to_run():
    arguments = {"command": script(RUNS_OUT_IN_EVALUATION), "goal": "memory", "steps": 10, "budget": 1}
    answer = call_tool("fix", arguments)
    proven = answer["proven"]
    assert "+        with torch.no_grad():\n+            print(validate())\n" in answer["patch"]["diff"]
    assert [arm["out_of_memory"] for arm in proven["memory"].values()] == [True, False] and answer["error"] is None
    assert proven["loss_check"]["status"] == proven["first_step_check"]["status"] == "identical"
    assert proven["ratio"] is None and "speed is unknown" in answer["headline"]
    assert ask("report")["proven"] == proven


@pytest.mark.full
def test_a_first_step_that_does_not_fit_is_checkpointed_and_said_to_be_unchecked():
    limited = """
import resource
optimizer, X, Y = sgd(), X.repeat(100, 1), Y.repeat(100)
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 800 * 2**20,) * 2)
"""
    answer = save(torch_script(BLOCKS.format(extra="") + limited + LOOP), "--steps", 2)
    assert answer["proven"]["candidate"] == "activation_checkpointing" and "not checked" in answer["headline"]
    assert answer["proven"]["loss_check"]["status"] == "unavailable"


@pytest.mark.full
def test_a_script_that_still_runs_out_gets_no_patch():
    answer = save(script(RUNS_OUT_IN_EVALUATION.replace("20_000", "400_000")), exit_code=1)
    assert answer["patch"] is None and "still runs out" in answer["suggestions"][0]["tried"]


@pytest.mark.full
@pytest.mark.parametrize("blocks", [BLOCKS.format(extra=""), LIBRARY_BLOCKS], ids=["own", "library"])
def test_checkpointing_lowers_the_peak_and_has_its_cost_measured(blocks):
    command = torch_script(blocks + LOOP)
    answer = save(command)
    proven = answer["proven"]
    assert proven["candidate"] == "activation_checkpointing" and proven["loss_check"]["status"] == "identical"
    assert proven["ratio"]["n_pairs"] == 2
    subprocess.run(["patch", "-p1", "-i", answer["patch"]["patch_path"]], check=True)
    peak = ask("memory", "profile", "--steps", 12, command=command)["indicators"]["maximum_peak_allocated_mib"]
    assert peak == proven["memory"]["candidate"]["peak_mib"] < proven["memory"]["baseline"]["peak_mib"] / 2


@pytest.mark.full
def test_a_block_with_running_statistics_is_not_checkpointed():
    answer = save(torch_script(BLOCKS.format(extra="nn.BatchNorm1d(16)") + LOOP))
    assert answer["candidates"] == [] and "running statistics" in answer["suggestions"][0]["reason"]


@pytest.mark.full
def test_a_side_effect_that_shows_only_later_is_caught():
    counting = BLOCKS.format(extra="Counting(), nn.Tanh()").replace("self.calls // 40", "0.01 * (self.calls // 8)")
    answer = save(torch_script(counting + LOOP))
    assert answer["patch"] is None and "later losses" in answer["candidates"][0]["reason"]


@pytest.mark.full
def test_a_trainer_gets_its_own_switches():
    diff = save(torch_script(TRAINER), "--time-budget", 900)["patch"]["diff"]
    assert 'attn_implementation="sdpa"' in diff and "gradient_checkpointing=True" in diff


@pytest.mark.full
@pytest.mark.parametrize(
    ("rate", "factor", "batch", "status", "is_timed"),
    [
        (0.0, 2, "torch.randn(2, 2, 512, 16)", "different", False),
        (0.0, 1, "torch.randn(2, 2, 512, 16) + random.SystemRandom().random()", "not checked", False),
        (0.2, 2, "torch.randn(2, 2, 512, 16)", "different", False),
        (0.2, 1, "torch.randn(2, 2, 512, 16)", "rounding", True),
    ],
    ids=["wrong", "other_batches", "wrong_behind_dropout", "right_behind_dropout"],
)
def test_a_rewrite_is_timed_only_once_its_first_step_agrees(rate, factor, batch, status, is_timed):
    command = torch_script(KERNEL.format(rate=rate, factor=factor) + ATTENTION.format(rate=rate, batch=batch))
    answer = ask("fix", *BRIEFLY, "--warmup-steps", 4, "--budget", 1, command=command)
    [tried] = answer["candidates"]
    assert (tried["candidate"], tried["first_step_check"]["status"]) == ("fused_attention", status), tried["reason"]
    assert (tried["ratio"] is not None) == is_timed == Path(tried["compare_dir"], "baseline").exists()
    assert is_timed or (answer["patch"] is None and tried["reason"] in answer["suggestions"][0]["tried"])


@pytest.mark.full
@pytest.mark.parametrize("goal", ["speed", "memory"])
def test_capped_scores_are_not_switched_to_a_kernel_that_drops_the_cap(goal):
    body = """
    import transformers
    sizes = dict(hidden_size=32, intermediate_size=32, num_attention_heads=4, num_key_value_heads=4, head_dim=8)
    config = transformers.Gemma2Config(vocab_size=64, num_hidden_layers=1, use_cache=False, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    optimizer, ids = sgd(), torch.randint(64, (2, 512))
    while True:
        model(input_ids=ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    """
    answer = ask("fix", "--goal", goal, "--budget", 1, *BRIEFLY, command=torch_script(body))
    assert {"unfused_attention", "activation_memory"} & {each["id"] for each in answer["suggestions"]}
    assert "fused_attention" not in [each["candidate"] for each in answer["candidates"]]
