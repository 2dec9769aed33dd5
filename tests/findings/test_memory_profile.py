"""`memory profile` and `memory table` on real training, and the allocation tap beneath them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, ask, finding, output_of, run, script, torch_script, two_ranks

MIB = 2**20
GROWTH = {"retained_graph", "memory_leak", "worker_memory_growth"}
WIDE = """
model = nn.Sequential(nn.Linear(16, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 4))
"""
WIDE_MIB = 4 * (17 * 512 + 513 * 512 + 513 * 4) / MIB


def memory(command, *options, steps=20, exit_code=0):
    return ask("memory", "profile", "--steps", steps, *options, command=command, exit_code=exit_code)


def ids(answer):
    return [found["id"] for found in answer["findings"]]


def test_the_tap_agrees_with_the_profiler_and_survives_threads_and_forks():
    command = torch_script("""
        import threading
        from stepscope._native import allocations
        assert allocations.start(False, 0) is None
        with torch.profiler.profile(profile_memory=True) as profiler:
            model = nn.Sequential(nn.Linear(16, 300), nn.ReLU(), nn.Linear(300, 4))
            optimizer = torch.optim.Adam(model.parameters())
            for _ in range(3):
                learn(optimizer, X, Y)
        events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
        levels = list(itertools.accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))
        assert allocations.counters() == (levels[-1], max(levels)), (allocations.counters(), levels[-1], max(levels))

        assert allocations.start(True, 4) is None
        kept = torch.empty(1001, dtype=torch.uint8); line = sys._getframe().f_lineno
        torch.empty(7, dtype=torch.uint8)
        snapshot = allocations.snapshot()
        [block] = next(s["blocks"] for s in snapshot["segments"] if s["address"] == kept.data_ptr())
        assert (block["size"], block["frames"][0]["line"]) == (1001, line)
        assert [(e["action"], e["size"]) for e in snapshot["device_traces"][0]] == [
            ("alloc", 1001), ("alloc", 7), ("free_requested", 7), ("free_completed", 7)]

        before = allocations.counters()[0]
        threads = [threading.Thread(target=lambda: [(X + 1).sum().item() for _ in range(500)]) for _ in range(3)]
        for thread in threads:
            thread.start()
        for _ in range(3):
            if (child := os.fork()) == 0:
                live = allocations.counters()[0]
                made = torch.empty(100, dtype=torch.uint8)
                os._exit(allocations.counters()[0] - live)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 100
        for thread in threads:
            thread.join()
        assert allocations.counters()[0] == before
    """)
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_a_healthy_run_is_split_exactly_and_can_be_gated_read_again_and_tabled():
    command = torch_script(
        WIDE
        + """
def main():
    optimizer = torch.optim.Adam(model.parameters())
    numbers = []
    for x, y in forever(DataLoader(data, batch_size=32)):
        numbers.append(learn(optimizer, x, y).item())
main()
"""
    )
    answer = memory(command, "--label", "adam", "--max-peak", "1MiB", exit_code=3)
    [rank] = answer["rank_reports"]
    assert (answer["case"], answer["preset"], answer["batch_size_per_device"]) == ("adam", "cpu", 32)
    assert ids(answer) == ["optimizer_state"] and "torch.optim.Adam" in answer["findings"][0]["where"][0]["source"]
    phases = ["after_forward", "after_backward", "after_optimizer_step", "after_clear_gradients"]
    expected = [(-1, "after_input"), *((step, phase) for step in range(20) for phase in phases)]
    assert [(sample["step"], sample["phase"]) for sample in rank["samples"]] == expected
    assert rank["indicators"]["between_step_growth_mib"] == 0
    assert rank["indicators"]["first_step_persistent_change_mib"] == pytest.approx(2 * WIDE_MIB, rel=0.001)
    parts = rank["peak"]["parts_mib"]
    assert (parts["parameters"], parts["gradients"]) == pytest.approx((WIDE_MIB, WIDE_MIB))
    assert parts["optimizer_state"] == pytest.approx(2 * WIDE_MIB, rel=0.001)
    assert sum(parts.values()) == pytest.approx(rank["indicators"]["maximum_peak_allocated_mib"])
    assert "nn.Linear(512, 512)" in next(at for at in rank["peak"]["lines"] if at["part"] == "parameters")["source"]
    assert "over the limit" in answer["verdict"]

    Path("train.py").unlink()
    again = ask("diagnose")
    assert all(again[key] == answer[key] for key in ("verdict", "findings", "rank_reports"))
    assert ask("memory", "table", answer["run_dir"])["reports"][0]["indicators"] == rank["indicators"]


def test_a_leak_names_its_line_and_attribute_and_unused_graphs_are_found():
    command = torch_script("""
        class Trainer:
            def __init__(self):
                self.outputs = []
            def fit(self, optimizer):
                for step in itertools.count():
                    learn(optimizer, X, Y)
                    self.outputs.append({"logits": torch.zeros(2**18)})
                    if step == 4:
                        model.eval()
                        model(X).sum().item()
                        model.train()
        trainer = Trainer()
        trainer.fit(sgd())
    """)
    answer = memory(command, "--max-peak", "1 GB")
    leak, evaluation = answer["findings"]
    assert leak["id"] == "memory_leak" and leak["numbers"]["holder"] == "trainer.outputs"
    assert leak["numbers"]["growth_mib_per_step"] == 1 and leak["numbers"]["out_of_memory_step"] > 20
    assert [place["function"] for place in leak["where"]] == ["Trainer.fit"]
    assert "torch.zeros" in leak["where"][0]["source"]
    assert evaluation["id"] == "grad_in_evaluation" and evaluation["where"][0]["source"] == "model(X).sum().item()"


@pytest.mark.full
def test_a_holder_that_only_the_framework_can_reach_is_named_by_its_class():
    command = torch_script("""
        import lightning
        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer, self.outputs = nn.Linear(16, 2048), []
            def training_step(self, batch, index):
                output = self.layer(batch[0])
                self.outputs.append(output.detach())
                return output.square().mean()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.01)
        lightning.Trainer(logger=False, accelerator="cpu").fit(Task(), DataLoader(data, batch_size=16))
    """)
    leak = memory(command)["findings"][0]
    assert (leak["numbers"]["holder"], leak["where"][0]["source"]) == ("Task.outputs", "output = self.layer(batch[0])")


def test_a_summed_loss_and_a_list_of_arrays_are_two_findings():
    command = torch_script("""
        def main(optimizer):
            total, raw = 0, []
            while True:
                total = total + learn(optimizer, X, Y)
                raw.append(bytearray(2**20))
        main(sgd())
    """)
    answer = memory(command)
    assert finding(answer, "retained_graph")["numbers"]["holder"] == "total"
    assert finding(answer, "retained_graph")["where"][0]["source"].startswith("total = total +")
    assert finding(answer, "memory_leak")["where"][0]["source"].startswith("raw.append")
    leak = finding(answer, "memory_leak")
    assert leak["numbers"]["holder"] == "raw" and leak["numbers"]["growth_mib_per_step"] == pytest.approx(1, rel=0.1)


def test_a_holder_is_found_through_a_view():
    command = torch_script("""
        optimizer, firsts, slices = sgd(), {}, []
        for step in itertools.count():
            tokens = torch.zeros(64, 4096)
            firsts[step] = tokens[0]
            slices.append(X[: 600 + step])
            learn(optimizer, X, Y)
    """)
    leak = memory(command)["findings"][0]
    assert (
        leak["numbers"]["holder"] == "firsts" and "only 16.0 KiB, but a view keeps its whole base" in leak["evidence"]
    )
    assert [at["source"] for at in leak["where"]] == ["firsts[step] = tokens[0]", "tokens = torch.zeros(64, 4096)"]


def test_only_tensors_that_no_step_touches_are_unused():
    command = torch_script("""
        import copy
        torch.save({"layer.weight": torch.ones(2**21), "layer.bias": torch.ones(2**20)}, "old.pt")
        checkpoint = torch.load("old.pt")
        spare = nn.Sequential(nn.Linear(1024, 1024, bias=False), nn.Linear(1024, 512, bias=False))
        teacher = nn.Linear(16, 2**16).requires_grad_(False)
        average, anchor = copy.deepcopy(teacher), copy.deepcopy(teacher.state_dict())
        samples = [torch.ones(2**12) for _ in range(256)]
        held_out, table, rare = TensorDataset(torch.ones(2**20)), torch.ones(2**20).numpy(), torch.ones(2**20)
        optimizer = sgd()
        for step in itertools.count():
            learn(optimizer, X + samples[step][0] + teacher(X[0]).mean() + anchor["weight"].mean() + table[0], Y)
            if step % 4 == 0:
                torch._foreach_lerp_(list(average.parameters()), list(teacher.parameters()), 0.1)
            if step == 9:
                rare.sum()
                if not os.fork():
                    sys.exit(7)
                assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    """)
    answer = memory(command)
    [found] = answer["findings"]
    assert found["id"] == "unused_tensors" and found["evidence"].startswith("`checkpoint`, `spare` hold 18.0 MiB")
    assert found["where"][0]["source"] == 'checkpoint = torch.load("old.pt")'
    assert output_of(answer, "stderr") == ""


@pytest.mark.full
@pytest.mark.parametrize(
    "setup, within, unused, reason",
    [
        ("", "", ["checkpoint", "table"], None),
        ("batches = forever(DataLoader(data, 8, num_workers=1)); next(batches)", "", ["checkpoint"], None),
        ("", "torch.profiler.record_function('step')", [], "end inside a `record_function`"),
        ("", "torch.profiler.profile() if step == 5 else contextlib.nullcontext()", [], "a profiler of its own"),
    ],
)
def test_what_cannot_be_watched_is_not_called_unused(setup, within, unused, reason):
    command = torch_script(f"""
        import contextlib
        checkpoint, table, optimizer = {{"layer.weight": torch.ones(2**22)}}, torch.ones(2**21), sgd()
        {setup}
        for step in range(12):
            with {within or "contextlib.nullcontext()"}:
                learn(optimizer, X, Y)
    """)
    answer = memory(command)
    found = finding(answer, "unused_tensors")
    assert (found["evidence"].split("`")[1::2] if found else []) == unused
    assert not reason or any(reason in limit for limit in answer["limits"])


EVALUATES = """
model = nn.Sequential(nn.Linear(16, 4096), nn.ReLU(), nn.Linear(4096, 4))
train = DataLoader(data, 16)
held_out = DataLoader(data, {batch})
"""


@pytest.mark.parametrize("when", ["step == 0", pytest.param("step % 5 == 4", marks=pytest.mark.full)])
def test_evaluation_that_makes_the_peak_is_blamed_on_its_batch_size_and_its_call(when):
    body = f"""
@torch.no_grad()
def validate():
    model.eval()
    loss = sum(nn.functional.cross_entropy(model(x), y) for x, y in held_out)
    model.train()
optimizer, batches = sgd(), forever(train)
for step in itertools.count():
    if {when}:
        validate()
    learn(optimizer, *next(batches))
"""
    answer = memory(torch_script(EVALUATES.format(batch=320) + body))
    [found] = answer["findings"]
    assert found["id"] == "evaluation_peak" and found["numbers"]["batch_size"] == 320
    assert [at["source"] for at in found["where"][:2]] == ["held_out = DataLoader(data, 320)", "validate()"]
    layers_mib = 2 * 320 * 4096 * 4 / MIB
    assert answer["peak"]["parts_mib"]["evaluation"] == pytest.approx(layers_mib, rel=0.01)
    assert found["numbers"]["peak_without_evaluation_mib"] < 2


@pytest.mark.full
@pytest.mark.parametrize(
    "work, exit_code, said",
    [
        ("torch.cat([model(x) for x in X.split(16)])", 0, "It keeps the outputs of its batches"),
        ("model(X[:1].expand(2**44, 16))", 1, "under way when memory ran out"),
        ("model(X[:1]), torch.ones(2**24)", 0, None),
    ],
)
def test_an_evaluation_that_ends_the_script(work, exit_code, said):
    command = torch_script(f"""
        model = nn.Linear(16, 2**15)
        optimizer = sgd()
        for _ in range(8):
            learn(optimizer, X[:4], Y[:4])
        model.eval()
        with torch.no_grad():
            {work}
    """)
    found = finding(memory(command, exit_code=exit_code), "evaluation_peak")
    assert said in found["evidence"] if said else found is None


@pytest.mark.full
def test_a_teacher_that_makes_the_peak_is_not_evaluation():
    command = torch_script("""
        teacher, optimizer = nn.Sequential(nn.Linear(16, 4096), nn.Linear(4096, 4)).eval(), sgd()
        for x, _ in forever(DataLoader(data, 320)):
            with torch.no_grad():
                labels = teacher(x).argmax(1)
            learn(optimizer, x, labels)
    """)
    answer = memory(command)
    assert "evaluation_peak" not in ids(answer) and answer["peak"]["parts_mib"]["evaluation"] == 0


@pytest.mark.full
def test_lightning_validation_that_makes_the_peak():
    body = """
import lightning
class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers, self.checkpoint = model, {"layer.weight": torch.ones(2**20)}
    def training_step(self, batch):
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
    validation_step = training_step
    def configure_optimizers(self):
        return sgd()
lightning.Trainer(logger=False, accelerator="cpu").fit(Task(), train, held_out)
"""
    evaluation, unused = memory(torch_script(EVALUATES.format(batch=640) + body))["findings"]
    assert evaluation["id"] == "evaluation_peak" and evaluation["where"][0]["source"].startswith("held_out =")
    assert unused["numbers"]["holder"] == "Task.checkpoint"


@pytest.mark.full
@pytest.mark.parametrize("batch, metrics, advice", [(64, None, "smaller batches"), (2, "lambda _: {}", "preprocess_")])
def test_a_hugging_face_evaluation_that_makes_the_peak(batch, metrics, advice):
    command = torch_script(f"""
        from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
        model = GPT2LMHeadModel(GPT2Config(vocab_size=4096, n_positions=32, n_embd=16, n_layer=1, n_head=2))
        rows = [{{"input_ids": row, "labels": row}} for row in torch.randint(64, (64, 32))]
        arguments = TrainingArguments("out", per_device_train_batch_size=2, per_device_eval_batch_size={batch},
                                      use_cpu=True, eval_strategy="steps", eval_steps=8, report_to=[])
        Trainer(model, arguments, train_dataset=rows, eval_dataset=rows, compute_metrics={metrics}).train()
    """)
    answer = memory(command)
    [found] = answer["findings"]
    assert found["id"] == "evaluation_peak" and advice in found["suggestion"] and found["score"] > 0.9
    assert "TrainingArguments" in found["where"][0]["source"]


def test_what_only_looks_like_a_fault_is_left_alone():
    """Batches that get longer, gradients that are zeroed in place, a frozen loss network, and proper validation."""
    command = torch_script(
        WIDE
        + """
def main(optimizer, judge):
    for step in itertools.count(1):
        x = torch.randn(400 * step, 16)
        loss = (judge(model(x)) - judge(x[:, :4])).square().mean()
        optimizer.zero_grad(set_to_none=False)
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            model.eval()(X)
        model.train()
main(sgd(), nn.Linear(4, 4).eval())
"""
    )
    answer = memory(command, steps=12)
    assert ids(answer) == ["activation_memory"]
    kept = answer["indicators"]["first_step_persistent_change_mib"]
    assert kept == pytest.approx(WIDE_MIB, rel=0.01)


def test_a_failed_allocation_is_explained():
    command = torch_script("""
        optimizer, losses = sgd(), []
        for step in range(9):
            loss = model(X.repeat(10, 1)).sum()
            loss.backward(retain_graph=True)
            optimizer.step()
            losses.append(loss)
        torch.empty(2**60, dtype=torch.uint8)
    """)
    answer = memory(command, exit_code=1)
    last_line = len(Path("train.py").read_text().splitlines())
    assert answer["out_of_memory"] and f"train.py:{last_line} asked for" in answer["verdict"]
    assert ids(answer)[0] == "retained_graph" and answer["findings"][0]["numbers"]["out_of_memory_step"] == 9
    assert Path(answer["report_html"]).exists()


def test_a_run_killed_in_its_first_forward_pass_still_names_the_line():
    command = torch_script("""
        class Greedy(nn.Linear):
            def forward(self, x):
                pieces = [torch.empty(2**23) for _ in range(4)]
                os.kill(os.getpid(), 9)
        Greedy(16, 4)(X)
    """)
    answer = memory(command, exit_code=1)
    assert "killed, probably for memory" in answer["verdict"]
    [found] = answer["findings"]
    assert found["id"] == "activation_memory" and found["numbers"]["activations_mib"] == 128
    assert "torch.empty(2**23)" in found["where"][0]["source"]
    assert any("too few steps" in limit for limit in answer["limits"])


def test_workers_that_grow_are_found():
    command = torch_script("""
        class Hoarder(TensorDataset):
            cache = []
            def __getitem__(self, index):
                self.cache.append(b"x" * (2**20 + index))
                return super().__getitem__(index)
        optimizer = sgd()
        for x, y in DataLoader(Hoarder(X, Y), batch_size=2, num_workers=1, multiprocessing_context="fork"):
            learn(optimizer, x, y)
    """)
    answer = memory(command, steps=40)
    assert GROWTH & set(ids(answer)) == {"worker_memory_growth"}
    assert answer["findings"][0]["numbers"]["growth_mib_per_step"] == pytest.approx(2, rel=0.25)
    assert "num_workers=1" in answer["findings"][0]["where"][0]["source"]


def test_ranks_are_reported_apart_and_the_uneven_one_is_named():
    command = torch_script(
        WIDE
        + """
torch.distributed.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
extra = torch.empty(2**23 * torch.distributed.get_rank())
optimizer = sgd()
while True:
    learn(optimizer, X[:8] + len(extra[:0]), Y[:8])
"""
    )
    answer = memory(two_ranks(command), steps=10)
    assert [rank["rank"] for rank in answer["rank_reports"]] == [0, 1]
    assert ids(answer) == ["rank_memory_imbalance"] and answer["findings"][0]["numbers"]["rank"] == 1
    assert answer["findings"][0]["where"][0]["source"].startswith("extra =")
    assert answer["rank_reports"][0]["indicators"]["between_step_growth_mib"] == pytest.approx(0, abs=0.01)


def test_a_device_is_read_through_its_counters():
    """The stand-in has torch.cuda's functions, checks their arguments, and answers from the CPU's tensors."""
    command = torch_script("""
        import inspect, types
        from stepscope._native import allocations
        from stepscope._recorder.memory_device import Device
        def like(real, answer):
            def call(*args, **kwargs):
                inspect.signature(real).bind(*args, **kwargs)
                return answer()
            return call
        def statistics():
            return {"allocation": {"all": {"allocated": allocations.count_events(), "freed": 0}},
                    "requested_bytes": {"all": {"current": allocations.counters()[0]}}}
        answers = {
            "memory_stats_as_nested_dict": statistics,
            "memory_allocated": lambda: allocations.counters()[0],
            "max_memory_allocated": lambda: allocations.counters()[1],
            "memory_reserved": lambda: 2**30,
            "mem_get_info": lambda: (2**30, 3 * 2**30),
            "memory_snapshot": lambda: allocations.snapshot()["segments"],
            "is_current_stream_capturing": bool,
        }
        cuda = types.SimpleNamespace(**{name: like(getattr(torch.cuda, name), f) for name, f in answers.items()})
        def record_checked(**options):
            inspect.signature(torch.cuda.memory._record_memory_history).bind(**options)
            allocations.start(True, options["max_entries"] if options["enabled"] == "all" else 0)
        cuda.memory = types.SimpleNamespace(_record_memory_history=record_checked, _snapshot=allocations.snapshot)
        Device.of = lambda *_: Device(cuda, torch.device("cuda", 0))
        optimizer, kept = sgd(), []
        while True:
            learn(optimizer, X, Y)
            kept.append(torch.empty(2**18))
    """)
    answer = memory(command)
    assert answer["preset"] == "cuda" and ids(answer) == ["memory_leak", "fragmentation"], output_of(answer, "stderr")
    leak = answer["findings"][0]
    assert leak["numbers"]["holder"] == "kept" and leak["where"][0]["source"] == "kept.append(torch.empty(2**18))"
    assert leak["numbers"]["out_of_memory_step"] == pytest.approx(2048, abs=5)
    sample = answer["rank_reports"][0]["samples"][-1]
    assert (sample["reserved_mib"], sample["device_used_mib"]) == (1024, 2048)
    assert not answer["peak"]["exact"]
    scaling = answer["scaling"]  # of the device's 3 GiB, one is neither free nor PyTorch's
    assert scaling["capacity_mib"] == 3072 and 0.9 * 2048 < scaling["usable_mib"] < 2048 - 20
    assert scaling["largest_batch"] is None and "grows with every step" in scaling["unknown"]


def test_a_gate_fails_when_nothing_was_measured():
    answer = memory(script("print('no training')"), "--max-peak", "1GiB", exit_code=3)
    assert answer["rank_reports"] == [] and "not measured" in answer["verdict"]


@pytest.mark.parametrize("size", ["12", "-1GiB", "nanGB", "GiB", "3 parsecs"])
def test_a_bad_size_is_refused_before_anything_runs(size):
    done = run("memory", "profile", f"--max-peak={size}", "--", "true")
    assert done.returncode == 2 and "with its unit" in done.stderr
    assert not Path(".stepscope").exists()


def test_the_table_takes_each_figure_from_its_largest_rank():
    def rank(peak, growth, allocated):
        indicators = {"maximum_peak_allocated_mib": peak, "between_step_growth_mib": growth}
        samples = [{"step": 0, "phase": phase, "allocated_mib": mib} for phase, mib in allocated.items()]
        return {"indicators": indicators, "samples": samples}

    ranks = [rank(30.5, 7, {"after_forward": 11, "after_backward": 4}), rank(41.5, 2, {"after_backward": 9})]
    Path("a.json").write_text(json.dumps({"case": "a\x1b[31m", "rank_reports": ranks}))
    Path("b.json").write_text(json.dumps({"rank_reports": ranks[:1]}))
    first, second = ask("memory", "table", "a.json", "b.json", "--show-phases")["reports"]
    assert list(first["indicators"].values()) == [None, 7, None, 41.5] and second["case"] == "b.json"
    assert [(at["phase"], at["allocated_mib"]) for at in first["samples"]] == [
        ("after_forward", 11),
        ("after_backward", 9),
    ]
    text = run("memory", "table", "a.json").stdout
    assert "41.5" in text and "after_forward" not in text and "\x1b" not in text


@pytest.mark.parametrize("content", ["", "[]", '{"rank_reports": []}', '{"rank_reports": [3]}'])
def test_the_table_refuses_what_is_no_report(content):
    Path("other.json").write_text(content)
    done = run("memory", "table", "other.json")
    assert done.returncode == 2 and "other.json" in done.stderr


@pytest.mark.full
def test_the_example_holds():
    done = subprocess.run([sys.executable, ROOT / "examples/memory/find_leak.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
