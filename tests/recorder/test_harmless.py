"""The recorder changes nothing that training computes, and its own failures cost only the recording."""

import os
import subprocess
from pathlib import Path

from support import ask, finding, output_of, profile, run, script, torch_script

LONG = ("--steps", 1000, "--seconds", 0)


def run_plain(command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_losses_are_bit_identical():
    body = """
    import random
    random.seed(0)
    model = nn.Sequential(nn.Linear(16, 32), nn.BatchNorm1d(32), nn.Dropout(), nn.Linear(32, 4))
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 5)
    for x, y in itertools.islice(forever(DataLoader(data, 32, shuffle=True, num_workers=1)), 50):
        print(learn(optimizer, x + random.random(), y).item().hex())
        schedule.step()
    """
    command = torch_script(body)
    assert output_of(profile(command, *LONG)) == run_plain(command) != ""


def test_hooked_things_still_pickle_copy_and_script():
    body = """
    import copy, gc, inspect, logging, pickle
    optimizer = sgd()
    for _ in range(6):
        learn(optimizer, X, Y)
    assert b"stepscope" not in pickle.dumps((model, optimizer, torch.save, gc.collect, torch.set_num_threads))
    assert pickle.loads(pickle.dumps(torch.save)) is torch.save
    learn(copy.deepcopy(optimizer), X, Y)
    assert torch.equal(torch.jit.script(copy.deepcopy(model))(X), model(X))
    assert torch.equal(torch.fx.symbolic_trace(model)(X), model(X))
    assert model._compiled_call_impl is None and nn.Module._compiled_call_impl is None
    print(inspect.signature(torch.save), inspect.signature(DataLoader), torch.save.__doc__[:40])
    logging.basicConfig(stream=sys.stdout, format="%(filename)s:%(lineno)d")
    logging.warning("here")
    """
    command = torch_script(body)
    assert output_of(profile(command, *LONG)) == run_plain(command)


def test_compiling_sees_the_same_graphs():
    body = """
    from torch._dynamo.utils import counters
    optimizer = torch.optim.AdamW(model.parameters())
    whole = torch.compile(model, backend="aot_eager", fullgraph=True)
    class Head(nn.Linear):
        def forward(self, x):
            return super().forward(x).relu()
    in_place = Head(16, 4)
    in_place.compile(backend="eager", fullgraph=True)
    @torch.compile(backend="aot_eager")
    def step(x, y):
        with torch.autocast("cpu"):
            loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
    for x, y in itertools.islice(forever(DataLoader(data, 32)), 12):
        whole(x), in_place(x)
        step(x, y)
    print(counters["stats"]["unique_graphs"], sum(counters["graph_break"].values()), model[0].weight.sum().item())
    """
    command = torch_script(body)
    answer = profile(command, *LONG)
    assert output_of(answer) == run_plain(command)
    assert answer["steps"]["total"] == 12 and answer["per_step"]["compiled_graphs"] >= 3
    assert not any(finding(answer, name) for name in ("recompiles", "compile_not_running", "graph_breaks"))


def test_sleeps_are_not_interrupted():
    body = """
    import ctypes, stepscope
    libc, failures = ctypes.CDLL(None), 0
    for _ in range(300):
        sum(range(50_000))
        failures += libc.usleep(1000) != 0
        stepscope.step()
    print(failures)
    """
    assert output_of(profile(script(body), *LONG)) == "0\n"


def record_until_it_switches_off(command):
    done = run("record", "--quiet", "--", *command)
    assert (done.stdout, done.returncode, done.stderr.count("switched off")) == ("finished\n", 0, 1)
    return ask("diagnose")


def test_training_goes_on_when_the_capture_cannot_grow():
    body = """
    import resource, stepscope
    for i in range(5000):
        if i == 10:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        stepscope.step(samples=1)
    print("finished")
    """
    answer = record_until_it_switches_off(script(body))
    assert 10 < answer["steps"]["total"] < 5000
    assert any("switched itself off" in limit and "cannot write its capture" in limit for limit in answer["limits"])


def test_training_goes_on_when_the_glue_fails():
    body = """
    optimizer = sgd()
    torch.get_num_threads = None
    for _ in range(8):
        learn(optimizer, X, Y)
    print("finished")
    """
    answer = record_until_it_switches_off(torch_script(body))
    assert any("TypeError" in limit for limit in answer["limits"])


def test_the_users_own_sitecustomize_still_runs(monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("MARK = 'theirs'")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"))
    answer = profile(script("import sitecustomize, stepscope\nprint(sitecustomize.MARK)\nwhile True: stepscope.step()"))
    assert answer["source"] == "hook" and output_of(answer) == "theirs\n"
