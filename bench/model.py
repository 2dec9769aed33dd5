"""What the look inside the model costs and how true it is, beside torch.profiler with stacks and FlopCounterMode."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPT = """\
import json, os, resource, sys, time, torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode
torch.manual_seed(0)
torch.set_num_threads(1)
name, role = sys.argv[1:]
if name == "llama":
    from transformers import LlamaConfig, LlamaForCausalLM
    sizes = dict(vocab_size=2000, hidden_size=192, intermediate_size=512, num_hidden_layers=3, num_attention_heads=4)
    model, tokens = LlamaForCausalLM(LlamaConfig(**sizes)), torch.randint(2000, (4, 64))
    loss = lambda: model(input_ids=tokens, labels=tokens).loss
else:
    layers, shape = {
        "encoder": lambda: ([nn.TransformerEncoderLayer(128, 4, 512) for _ in range(2)], (128, 4, 128)),
        "convolutions": lambda: (
            [part for _ in range(6) for part in (nn.Conv2d(64, 64, 3, 1, 1), nn.BatchNorm2d(64), nn.ReLU())],
            (16, 64, 32, 32),
        ),
        "10,000 modules": lambda: ([nn.Linear(16, 16) for _ in range(10_000)], (4, 16)),
    }[name]()
    model, x = nn.Sequential(*layers), torch.randn(shape)
    loss = lambda: model(x).square().mean()
optimizer = torch.optim.SGD(model.parameters(), 1e-4)
def step():
    began = time.perf_counter()
    optimizer.zero_grad()
    loss().backward()
    optimizer.step()
    return time.perf_counter() - began
while role == "train":
    step()
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, flush=True)
plain_s = sorted(step() for _ in range(7))[3]
began = time.perf_counter()
with torch.profiler.profile(with_stack=True, record_shapes=True) as profiler:
    step(), step()
profiler.export_chrome_trace("trace.json")
profiler_s = time.perf_counter() - began
with FlopCounterMode(display=False) as counter:
    counter.mod_tracker.__exit__()
    step()
print(json.dumps({"flops": counter.get_total_flops(), "profiler_s": profiler_s, "plain_s": plain_s}))
"""
MODELS = "encoder", "llama", "convolutions", "10,000 modules"


def trial(folder: str, name: str) -> dict[str, float]:
    options = ["--json", "--steps", "10", "--seconds", "1", "--profiler-steps", "1"]
    command = [sys.executable, "train.py", name]
    answer = json.loads(
        subprocess.check_output(["stepscope", "profile", *options, "--", *command, "train"], cwd=folder)
    )
    peer = json.loads(subprocess.check_output([*command, "peer"], cwd=folder, stderr=subprocess.DEVNULL))
    model, step_ms, steps = answer["model"], answer["step_time_ms"]["mean"], answer["steps"]["total"]
    inspected, root = model["inspected"], model["modules"][0]
    window_ms = step_ms * (answer["phases"]["forward"] + answer["phases"]["backward"])
    peaks_kib = list(map(int, Path(answer["run_dir"], "stdout.log").read_text().split()))
    return {
        "step, ms": step_ms,
        "modules / window": (root["forward_ms"] + root["backward_ms"]) / window_ms,
        "before scaling": (inspected["forward_ms"] + inspected["backward_ms"]) / window_ms,
        "FLOPs / FlopCounterMode": model["flops_per_step"] / peer["flops"],
        "inspected steps": inspected["steps"],
        "took, s": inspected["took_s"],
        "took / allowed": inspected["took_s"] / max(1, 5e-3 * step_ms),
        "torch.profiler for 2 steps, s": peer["profiler_s"],
        "more memory, MiB": (peaks_kib[steps + inspected["steps"] - 1] - peaks_kib[steps - 2]) / 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(SCRIPT)
        for name in MODELS:
            results = [trial(folder, name) for _ in range(trials)]
            print(name)
            for key in results[0]:
                values = [result[key] for result in results]
                print(f"  {key}: {statistics.median(values):.3f} ({min(values):.3f} to {max(values):.3f})")
    print("Targets: modules / window within 10% of 1, FLOPs within 1%, and took / allowed at most 1.")


if __name__ == "__main__":
    main()
