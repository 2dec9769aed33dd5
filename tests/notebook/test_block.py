"""`with stepscope.profile()`, in a live interpreter."""

import json
import subprocess
from pathlib import Path

import pytest
from support import ROOT, ask, run, script, torch_script

PLAIN = """
import gc, json, os, signal, sys, threading, time, stepscope
def train(steps=12):
    for _ in range(steps):
        time.sleep(0.01)
        stepscope.step(samples=3)
"""


def printed(command, *before):
    done = subprocess.run([*before, *command], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


def test_the_result_is_a_profile_that_can_be_read_again():
    body = """
        with stepscope.profile(out="runs", label="<b>first</b>") as run:
            assert run.result is None and run._repr_html_() is None
            train(40)
        print(json.dumps([run.result, repr(run), run._repr_html_()]))
    """
    result, text, html = printed(script(body, prelude=PLAIN))
    assert result["kind"] == "profile" and result["steps"]["total"] == 40 and result["error"] is None
    assert result["findings"][0]["where"][0]["source"] == "time.sleep(0.01)" and text.startswith(result["verdict"])
    assert "<iframe sandbox" in html and "<b>" not in html and "<style" not in html
    assert ask("diagnose", "--out", "runs")["findings"] == result["findings"]
    assert Path(result["report_html"]).exists() and not Path(result["run_dir"], "scratch").exists()


def test_the_process_is_left_as_it_was_however_the_block_ends():
    body = """
        import ctypes, logging
        def handler(*_):
            raise KeyboardInterrupt
        signal.signal(signal.SIGUSR1, handler)
        def state():
            status = [line for line in open("/proc/self/status") if line.startswith(("Sig", "Threads"))]
            entry = ctypes.c_void_p.from_address(id(gc.collect) + 16).value  # its PyMethodDef
            kinds = [type(logging.Logger._log), type(sys.modules["_frozen_importlib"]._load_unlocked)]
            handlers = [signal.getsignal(number) for number in signal.valid_signals()]
            files = os.listdir("/proc/self/fd")
            return status[:1], status[2:], entry, kinds, handlers, gc.callbacks[:], files, dict(os.environ)
        thread = threading.Thread()  # with its first thread, glibc takes a signal for itself
        thread.start(), thread.join()
        while len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.001)
        before, totals = state(), []
        for ending in [lambda: 0, lambda: 1 / 0, lambda: os.kill(os.getpid(), signal.SIGUSR1) or time.sleep(60)] * 70:
            try:
                with stepscope.profile() as run:
                    for _ in range(7):
                        stepscope.step()
                    assert state() != before
                    write = sys.stdout.write
                    ending()
            except (ZeroDivisionError, KeyboardInterrupt):
                pass
            while state()[0] != before[0]:  # a thread is counted for a moment after it has been joined
                time.sleep(0.001)
            assert state() == before and stepscope._session is None and stepscope.metrics() == {}
            totals.append(run.result["steps"]["total"])
        write(json.dumps(totals))
    """
    assert printed(script(body, prelude=PLAIN)) == [7] * 210


def test_a_block_within_a_recording_or_another_leaves_that_whole():
    body = """
        with stepscope.profile() as outer:
            with stepscope.profile() as inner:
                train()
            train()
        print(json.dumps([outer.result.get("steps"), inner.result]))
    """
    command = script(body, prelude=PLAIN)
    steps, inner = printed(command)
    assert steps["total"] == 24 and inner["findings"] == [] and "already recording" in inner["limits"][0]
    assert printed(command, "stepscope", "record", "--")[0] is None and ask("diagnose")["steps"]["total"] == 24


def test_another_thread_and_a_forked_child():
    body = """
        def work():
            global run
            with stepscope.profile() as run:
                train()
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
        with stepscope.profile() as forking:
            train()
            child = os.fork()
            if child:
                os.waitpid(child, 0)
                train()
        if child:
            print(json.dumps([run.result["steps"]["total"], forking.result["steps"]["total"]]))
    """
    assert printed(script(body, prelude=PLAIN)) == [12, 24]


def test_a_folder_that_cannot_be_written_is_refused_before_training():
    body = """
        open("file", "w").close()
        try:
            with stepscope.profile(out="file/runs"):
                sys.exit("it trained")
        except OSError as error:
            with stepscope.profile() as run:
                train()
            print(json.dumps([str(error), run.result["steps"]["total"]]))
    """
    message, steps = printed(script(body, prelude=PLAIN))
    assert "file" in message and steps == 12


EARLIER = """
import contextlib, copy, json, stepscope
from pathlib import Path
unused = torch.optim.Adam(nn.Linear(1, 1).parameters())
start = copy.deepcopy(model.state_dict())
def losses(block):
    model.load_state_dict(start)
    optimizer = sgd()
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
    loader = DataLoader(data, 32, num_workers=1, persistent_workers=True, multiprocessing_context="fork")
    batches, seen, runs = forever(loader), [], []
    for _ in range(3):
        with (block if seen else contextlib.nullcontext)() as run:
            for x, y in itertools.islice(batches, 25):
                seen.append(learn(optimizer, x, y).item())
                scheduler.step()
        runs.append(run and run.result)
    return seen, runs[1:]
plain, (profiled, runs) = losses(contextlib.nullcontext)[0], losses(stepscope.profile)
with stepscope.profile() as run:
    lasting = DataLoader(data, 32, num_workers=1, persistent_workers=True, multiprocessing_context="fork")
    list(lasting), time.sleep(0.3)
def captures():
    return [path.read_bytes() for path in Path(run.result["run_dir"], "captures").iterdir()]
time.sleep(0.3)
before = captures()
list(lasting), time.sleep(0.3)
print(json.dumps([plain, profiled, runs, captures() == before]))
"""


def test_loaders_and_optimizers_from_before_are_recorded_and_the_losses_stay():
    plain, profiled, runs, workers_stopped_recording = printed(torch_script(EARLIER))
    assert plain == profiled and workers_stopped_recording
    for result in runs:
        assert (result["steps"]["total"], result["steps"]["boundary"]) == (25, "optimizer")
        assert result["per_step"]["samples"] == 32 and pytest.approx(result["loss"]["last"]) in profiled
        assert [optimizer["name"] for optimizer in result["config"]["optimizers"]] == ["SGD"]
        assert [loader["num_workers"] for loader in result["config"]["dataloaders"]] == [1]
        assert all(result["phases"][phase] > 0 for phase in ("data", "forward", "backward", "optimizer"))
        assert any("workers have no stack samples" in limit for limit in result["limits"])


@pytest.mark.full
def test_a_model_that_was_compiled_before_is_not_compiled_again():
    body = """
import json, stepscope
model, optimizer = torch.compile(model, backend="aot_eager"), sgd()
def train():
    for x, y in DataLoader(data, 32):
        learn(optimizer, x, y)
train()
with torch.compiler.set_stance("fail_on_recompile"):
    for _ in range(2):
        with stepscope.profile() as run:
            train()
        train()
print(json.dumps(run.result))
"""
    result = printed(torch_script(body))
    assert result["per_step"]["compiled_graphs"] == 1
    assert not [found for found in result["findings"] if "compile" in found["id"]]


@pytest.mark.full
def test_the_simulated_device_is_timed_in_every_block():
    body = f"""
sys.path.append({str(ROOT / "tests" / "unchanged")!r})
import json, queued, stepscope
model.to("queued")
x, y, optimizer, seen = X[:8].to("queued"), Y[:8].to("queued"), sgd(), []
for _ in range(2):
    with stepscope.profile() as run:
        for _ in range(30):
            learn(optimizer, x, y).item()
    seen.append([run.result["device"], run.result["device_time"]["source"], run.result["per_step"]["sync_calls"]])
print(json.dumps(seen))
"""
    assert printed(torch_script(body)) == [["queued", "events", 1]] * 2


@pytest.mark.parametrize("command", [["train.ipynb"], ["python", "train.ipynb"]])
def test_a_notebook_as_the_command_is_told_how(command):
    Path("train.ipynb").write_text("{}")
    done = run("profile", "--", *command)
    assert done.returncode == 2 and "`%%stepscope`" in done.stderr and "profile -- jupyter execute" in done.stderr
