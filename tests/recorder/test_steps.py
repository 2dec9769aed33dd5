"""What counts as a step, a sample and a loss, in the loops that people write."""

import pytest
from support import SHORT, finding, output_of, profile, script, torch_script, two_ranks

LOOPS = {
    "two optimizers and three backward passes": (
        """
        critic = nn.Linear(4, 1)
        first, second = torch.optim.Adam(critic.parameters()), sgd()
        for x, y in forever(DataLoader(data, 32)):
            critic(torch.randn(32, 4)).mean().backward()
            critic(model(x).detach()).mean().backward()
            first.step()
            critic(model(x)).mean().backward()
            second.step()
        """,
        {"samples": 32, "optimizer_steps": 2, "backward_calls": 3},
    ),
    "a critic that steps three times on each batch": (
        """
        optimizer, other = sgd(), torch.optim.SGD(model.parameters(), lr=0.01)
        for x, y in forever(DataLoader(data, 32)):
            for _ in range(3):
                learn(optimizer, x, y)
            learn(other, x, y)
        """,
        {"samples": 32, "optimizer_steps": 4},
    ),
    "a generator that steps on every fourth batch": (
        """
        optimizer, other = sgd(), sgd()
        for i, (x, y) in enumerate(forever(DataLoader(data, 32))):
            learn(optimizer, x, y)
            if i % 4 == 0:
                learn(other, x, y)
        """,
        {"samples": 32, "optimizer_steps": 1.25},
    ),
    "gradient accumulation": (
        """
        optimizer = sgd()
        for i, (x, y) in enumerate(forever(DataLoader(data, 8)), 1):
            (nn.functional.cross_entropy(model(x), y) / 4).backward()
            if i % 4 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        {"samples": 32, "batches": 4, "backward_calls": 4},
    ),
    "steps that GradScaler skips": (
        """
        optimizer, scaler = sgd(), torch.amp.GradScaler("cpu")
        for i, (x, y) in enumerate(forever(DataLoader(data, 32))):
            loss = nn.functional.cross_entropy(model(x), y) * (float("inf") if i % 3 == 1 else 1)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        """,
        {"samples": 32, "skipped_steps": pytest.approx(1 / 3), "sync_calls": 0},
    ),
    "labelled and unlabelled loaders, and a frozen teacher": (
        """
        optimizer, teacher = sgd(), nn.Linear(16, 4).eval()
        unlabelled = forever(DataLoader(data, 80))
        for x, y in forever(DataLoader(data, 32)):
            with torch.no_grad():
                teacher(x)
            extra, _ = next(unlabelled)
            (nn.functional.cross_entropy(model(x), y) + model(extra).square().mean()).backward()
            optimizer.step()
        """,
        {"samples": 32},
    ),
    "a mapping that is no dict": (
        """
        import collections
        class Encoding(collections.UserDict): pass
        def collate(rows):
            return Encoding(name="batch", x=torch.stack([x for x, _ in rows]), y=torch.stack([y for _, y in rows]))
        optimizer = sgd()
        for batch in forever(DataLoader(data, batch_sampler=[range(i, i + 20) for i in range(30)], collate_fn=collate)):
            learn(optimizer, batch["x"], batch["y"])
        """,
        {"samples": 20},
    ),
    "dataclasses from an iterable dataset in a worker": (
        """
        import dataclasses
        @dataclasses.dataclass(slots=True)
        class Batch:
            x: torch.Tensor
            y: torch.Tensor
        class Stream(IterableDataset):
            def __iter__(self):
                while True:
                    yield Batch(X[:24], Y[:24])
        optimizer = sgd()
        for batch in DataLoader(Stream(), batch_size=None, num_workers=1):
            learn(optimizer, batch.x, batch.y)
        """,
        {"samples": 24},
    ),
    "time-first tensors with a short last batch": (
        """
        def collate(rows):
            return torch.stack([x for x, _ in rows], 1), torch.stack([y for _, y in rows])
        optimizer = sgd()
        for x, y in forever(DataLoader(TensorDataset(X[:70], Y[:70]), 20, collate_fn=collate)):
            learn(optimizer, x.T, y)
        """,
        {"samples": 17.5},
    ),
    "lists of images": (
        """
        optimizer = sgd()
        for images, labels in forever(DataLoader(data, 5, collate_fn=lambda rows: tuple(zip(*rows)))):
            learn(optimizer, torch.stack(images), torch.stack(labels))
        """,
        {"samples": 5},
    ),
    "a thread that fetches ahead": (
        """
        import queue, threading
        ready = queue.Queue(4)
        def fetch():
            for batch in forever(DataLoader(data, 32)):
                ready.put(batch)
        threading.Thread(target=fetch, daemon=True).start()
        optimizer = sgd()
        while True:
            batch = ready.get()
            while not ready.full():
                time.sleep(0.001)
            time.sleep(0.02)
            learn(optimizer, *batch)
        """,
        {"samples": pytest.approx(32, rel=0.2)},
    ),
    "no loader": (
        """
        optimizer = sgd()
        while True:
            learn(optimizer, X[:48], Y[:48])
        """,
        {"samples": 48},
    ),
    "no optimizer": (
        """
        for x, y in forever(DataLoader(data, 32)):
            nn.functional.cross_entropy(model(x), y).backward()
            with torch.no_grad():
                for parameter in model.parameters():
                    parameter -= 0.01 * parameter.grad
        """,
        {"samples": 32, "optimizer_steps": 0},
    ),
    "a closure": (
        """
        optimizer = torch.optim.LBFGS(model.parameters(), max_iter=2, tolerance_change=0)
        for x, y in forever(DataLoader(data, 32)):
            def closure():
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(model(x), y)
                loss.backward()
                return loss
            optimizer.step(closure)
        """,
        {"samples": 32, "optimizer_steps": 1},
    ),
    "a change of directory, and catching everything": (
        """
        os.chdir("/")
        optimizer = sgd()
        for x, y in forever(DataLoader(data, 32)):
            try:
                learn(optimizer, x, y)
            except BaseException:
                pass
        """,
        {"samples": 32},
    ),
    "training in a thread": (
        """
        import threading
        def train():
            optimizer = sgd()
            for x, y in forever(DataLoader(data, 32)):
                learn(optimizer, x, y)
        threading.Thread(target=train).start()
        """,
        {"samples": 32},
    ),
}


def test_an_epoch_ends_although_its_loader_is_never_run_dry():
    body = """
    optimizer, loader = sgd(), DataLoader(data, 16)
    while True:
        batches = iter(loader)
        for _ in range(3):
            learn(optimizer, *next(batches))
    """
    assert not [limit for limit in profile(torch_script(body))["limits"] if "epoch end" in limit]


@pytest.mark.parametrize("body, expected", LOOPS.values(), ids=LOOPS)
def test_steps_and_samples(body, expected):
    answer = profile(torch_script(body))
    assert (answer["source"], answer["steps"]["measured"], answer["error"]) == ("hook", 12, None)
    assert {key: answer["per_step"][key] for key in expected} == expected
    assert sum(answer["phases"].values()) == pytest.approx(1)
    assert answer["phases"]["evaluation"] == 0
    assert answer["phases"]["forward"] > 0 and answer["phases"]["backward"] > 0
    assert finding(answer, "grad_accumulation_small_micro_batch") is None


VALIDATION = {
    "no_grad": "with torch.no_grad():\n            [slow(x) for x, _ in held_out]",
    "gradients left on": "[slow(x) for x, _ in held_out]",
    "one batch": "with torch.no_grad():\n            [slow(x) for x, _ in DataLoader(data, 640)]",
    "no loader": "with torch.inference_mode():\n            [slow(X) for _ in range(4)]",
}


@pytest.mark.parametrize("validate", VALIDATION.values(), ids=VALIDATION)
def test_validation_is_not_training(validate):
    body = f"""
held_out = DataLoader(data, 160)
def pause(module, inputs):
    time.sleep(0 if module.training else 0.1)
model.register_forward_pre_hook(pause)
slow = model
optimizer = sgd()
for i, (x, y) in enumerate(forever(DataLoader(data, 32)), 1):
    learn(optimizer, x, y)
    if i % 4 == 0:
        model.eval()
        {validate}
        model.train()
"""
    answer = profile(torch_script(body))
    assert answer["per_step"]["samples"] == 32
    assert answer["phases"]["evaluation"] > 0.5
    assert finding(answer, "evaluation_in_hot_loop")["numbers"]["evaluations"] == 3


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.full)])
def test_each_child_trainer_has_its_own_capture(method):
    body = f"""
    def train(size):
        optimizer = sgd()
        started.wait()
        for x, y in forever(DataLoader(data, size)):
            learn(optimizer, x, y)
            time.sleep(0.1)
    def run(size, barrier):
        global started
        started = barrier
        train(size)
    if __name__ == "__main__":
        context = torch.multiprocessing.get_context("{method}")
        barrier = context.Barrier(2)
        children = [context.Process(target=run, args=(size, barrier)) for size in (16, 32)]
        [child.start() for child in children]
        [child.join() for child in children]
    """
    answer = profile(torch_script(body), "--warmup-steps", 4, "--steps", 30, "--seconds", 0)
    assert sorted(rank["samples_per_step"] for rank in answer["ranks"]) == [16, 32]
    assert answer["config"]["params"] == 16 * 32 + 32 + 32 * 4 + 4


@pytest.mark.parametrize("skips_sync", [pytest.param(False, marks=pytest.mark.full), True])
def test_ranks_are_added_up_and_their_all_reduces_counted(skips_sync):
    body = f"""
    import contextlib
    torch.distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model, find_unused_parameters={not skips_sync})
    optimizer, batches = sgd(), forever(DataLoader(data, 16))
    while True:
        for micro in range(2):
            x, y = next(batches)
            with model.no_sync() if {skips_sync} and micro == 0 else contextlib.nullcontext():
                nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        torch.distributed.all_reduce(torch.ones(1))
    """
    answer = profile(two_ranks(torch_script(body)))
    assert [rank["rank"] for rank in answer["ranks"]] == [0, 1]
    assert answer["per_step"]["samples"] == 32
    assert answer["throughput"]["samples_per_s"] == pytest.approx(sum(r["samples_per_s"] for r in answer["ranks"]))
    assert answer["phases"]["communication"] > 0 and answer["config"]["ddp"]
    assert (finding(answer, "ddp_accumulation_without_no_sync") is None) == skips_sync
    assert (finding(answer, "ddp_unused_parameter_search") is None) == skips_sync


@pytest.mark.parametrize("divide", [True, False])
def test_the_loss_is_the_steps_own(divide):
    body = f"""
    optimizer, scaler, batches = sgd(), torch.amp.GradScaler("cpu"), forever(DataLoader(data, 8))
    for step in range(6):
        losses = []
        for x, y in itertools.islice(batches, 2):
            losses.append(nn.functional.cross_entropy(model(x), y))
            scaler.scale(losses[-1] / 2 if {divide} else losses[-1]).backward()
        scaler.step(optimizer)
        scaler.update()
        print(sum(losses).item() / 2)
    """
    answer = profile(torch_script(body))
    printed = [float(line) for line in output_of(answer).split()]
    assert (answer["loss"]["first"], answer["loss"]["last"]) == pytest.approx((printed[0], printed[-1]))
    assert answer["config"]["grad_scaler"]


@pytest.mark.parametrize(
    "steps, warmup, measured", [(1, 0, 1), pytest.param(3, 1, 2, marks=pytest.mark.full), (9, 4, 5)]
)
def test_a_script_that_ends_early_gets_a_report(steps, warmup, measured):
    answer = profile(torch_script(f"optimizer = sgd()\nfor _ in range({steps}): learn(optimizer, X, Y)"))
    assert [answer["steps"][key] for key in ("total", "warmup", "measured")] == [steps, warmup, measured]
    assert any("before the measurement was complete" in limit for limit in answer["limits"])


def test_settings_are_seen():
    body = """
    model = model.double()
    optimizers = [torch.optim.AdamW(model[0].parameters()), torch.optim.SGD(model[2].parameters())]
    torch.set_num_threads(2)
    for x, y in forever(DataLoader(data, 32, num_workers=1, persistent_workers=True)):
        with torch.autocast("cpu", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(x.double()), y)
        loss.backward()
        [optimizer.step() for optimizer in optimizers]
    """
    answer = profile(torch_script(body))
    config = answer["config"]
    assert (config["params"], config["param_dtypes"]) == (676, ["float64"])
    assert config["autocast"] == [["cpu", "bfloat16", True]] and config["torch"]["num_threads"] == 2
    assert [optimizer["name"] for optimizer in config["optimizers"]] == ["AdamW", "SGD"]
    (loader,) = config["dataloaders"]
    assert (loader["batch_size"], loader["num_workers"], loader["persistent_workers"], loader["len"]) == (
        32,
        1,
        True,
        20,
    )
    assert (
        answer["resources"]["processes_max"] == 2
        and answer["resources"]["tree_rss_peak"] > answer["resources"]["tree_memory_peak"] > 2**26
    )


def test_a_marker_works_without_a_framework():
    body = """
    import itertools, stepscope
    for i in itertools.count(1):
        stepscope.step(samples=7, loss=1 / i)
    """
    answer = profile(script(body))
    assert (answer["steps"]["boundary"], answer["steps"]["total"], answer["per_step"]["samples"]) == ("marker", 16, 7)
    assert answer["loss"] == {"first": 1, "last": 1 / 16}


def test_a_marker_takes_over_from_the_optimizer():
    body = """
    import stepscope
    optimizer = sgd()
    for i, (x, y) in enumerate(forever(DataLoader(data, 32)), 1):
        loss = learn(optimizer, x, y)
        if i % 3 == 0:
            stepscope.step(loss=loss)
    """
    answer = profile(torch_script(body))
    assert (answer["steps"]["total"], answer["per_step"]["samples"], answer["per_step"]["optimizer_steps"]) == (
        16,
        96,
        3,
    )


def test_train_doctors_marker_keeps_working():
    pytest.importorskip("train_doctor")
    answer = profile(script("import train_doctor\nwhile True: train_doctor.step(samples=5, loss=2.0)"))
    assert (answer["source"], answer["per_step"]["samples"]) == ("hook", 5)


def test_a_marker_does_nothing_outside_stepscope():
    import stepscope

    assert stepscope.step(samples="not even looked at") is None


def test_a_program_that_only_prints_its_loss_is_stopped_at_the_windows_end():
    loop = 'i=0; while :; do i=$((i+10)); echo "step $i val_loss=9.5"; echo "step $i loss=0.$i" >&2; sleep 0.01; done'
    answer = profile(["sh", "-c", loop], "--warmup-steps", 1, "--steps", 50, "--seconds", 0)
    assert (answer["source"], answer["steps"]["measured"], answer["loss"]["first"]) == ("log_lines", 50, 0.1)
    assert answer["throughput"]["metric"] == "steps_per_s" and answer["steps"]["end_reason"] == "window_complete"


def test_output_is_buffered_as_on_a_terminal():
    body = """
    import os, sys, time
    print(sys.stdout.line_buffering, os.environ.get("PYTHONUNBUFFERED"))
    while True:
        print("loss: 0.5")
        time.sleep(0.01)
    """
    answer = profile(["env", "-u", "PYTHONUNBUFFERED", *script(body)], *SHORT)
    assert answer["source"] == "log_lines" and output_of(answer).startswith("True None\n")
