"""Timing events, on the simulated device: when the recorder makes them, and what it never does."""

import json
import re

import pytest
from support import ROOT, SHORT, arms, ask, finding, output_of, profile, run, torch_script

QUEUED = f"""
sys.path.append({str(ROOT / "tests" / "unchanged")!r})
import queued
model.to("queued")
x, y, optimizer = X[:8].to("queued"), Y[:8].to("queued"), sgd()
calls = {{"record": 0, "synchronize": 0}}
def count(owner, name):
    plain = getattr(owner, name)
    def counted(*args):
        calls[name] += 1
        return plain(*args)
    setattr(owner, name, counted)
count(queued.Event, "record"), count(queued.Event, "synchronize"), count(queued.Backend, "synchronize")
"""


def recorded(text, *options):
    done = run("record", "--quiet", *options, "--", *torch_script(QUEUED + text))
    assert done.returncode == 0 and not done.stderr, done.stderr
    return ask("diagnose"), done.stdout


def limited(answer, words):
    return any(words in limit for limit in answer["limits"])


def test_a_recording_times_the_device_without_waiting_and_watch_shows_it():
    """The simulated device raises if an event is read too early. It has five matrix products in a step."""
    loop = """
import json
for _ in range(30):
    learn(optimizer, x, y)
    time.sleep(0.1)
print(json.dumps(calls))
"""
    answer, output = recorded(loop)
    assert json.loads(output)["synchronize"] == 0
    busy = 40 / answer["step_time_ms"]["mean"]
    assert answer["device_time"]["busy_share"] == pytest.approx(busy, abs=0.08)
    assert finding(answer, "hot_line")["score"] <= 1 - busy + 0.08
    picture = run("watch").stdout
    assert re.search(r"^GPU +\d+% busy", picture, re.M) and re.search(r"^CPU .*^GPU .* idle", picture, re.M | re.S)


def test_short_steps_are_sampled_and_a_folded_recording_keeps_their_sum():
    loop = """
import stepscope
learn(optimizer, x, y)
for _ in range(40_000):
    stepscope.step(samples=1)
    if _ % 100 == 0:
        time.sleep(0.002)
print(calls["record"])
"""
    answer, output = recorded(loop, "--max-disk", "16MiB")
    assert limited(answer, "Older steps were summarized")
    timed = answer["device_time"]["timed_steps"]
    assert 0 < timed < 20_000 and int(output) / 4 < timed  # a step has two marks, and a few have a tick's too


@pytest.mark.parametrize(
    "change, options, words",
    [
        ("queued.Event.elapsed_time = None", [], "because its events raised TypeError"),
        ("del queued.Backend.Event", [], "because its back end has no timing events"),
        (
            "queued.Backend.is_current_stream_capturing = lambda self: True\nqueued.Event.query = os.abort",
            [],
            "not timed",
        ),
        ("queued.Event.record = os.abort", ["--no-device-time"], "not timed"),
    ],
    ids=["broken", "missing", "capturing", "unwanted"],
)
def test_without_events_there_is_no_verdict_and_training_goes_on(change, options, words):
    answer, _ = recorded(f"{change}\nfor _ in range(12):\n    learn(optimizer, x, y).item()\n", *options)
    assert answer["steps"]["total"] == 12 and answer["device_time"] is None and limited(answer, words)
    assert "not checked" in answer["verdict"] and finding(answer, "host_sync_in_loop")["basis"] == "prior"


def test_events_stay_on_the_models_stream():
    loop = """
stream = ["model"]
queued.Backend.current_stream = lambda self, device: stream[0]
queued.Event.record = lambda self, on, plain=queued.Event.record: (on == "model" or os.abort(), plain(self))
while True:
    learn(optimizer, x, y)
    stream[0] = "prefetcher"
    end = time.thread_time() + 0.02
    while time.thread_time() < end:
        pass
    next(iter(DataLoader(data)))
    stream[0] = "model"
"""
    assert profile(torch_script(QUEUED + loop))["device_time"]["timed_steps"] > 0


@pytest.mark.full
def test_events_that_cannot_be_read_without_waiting_are_read_at_the_windows_end():
    """As on MPS."""
    loop = """
events = sys.modules["stepscope._recorder.device_events"]
events.DRAINED_BY_READING = ("queued",)
queued.Event.elapsed_time = lambda *args, plain=queued.Event.elapsed_time: print(step, flush=True) or plain(*args)
for step in range(1, 40):
    learn(optimizer, x, y)
"""
    answer = profile(torch_script(QUEUED + loop), *SHORT)
    inspected_until = str(16 + answer["model"]["inspected"]["steps"])
    assert set(output_of(answer).split()) == {"16", inspected_until} and answer["device_time"]["timed_steps"] > 0
    answer, output = recorded(loop)
    assert not output and limited(answer, "which `record` never does")


@pytest.mark.full
def test_compare_warms_its_arms_up_in_turn_and_takes_no_wait_for_the_device_as_input():
    loop = """
import fcntl
with open(os.environ["LOCK"]) as lock:
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    time.sleep(1)
while True:
    learn(optimizer, x, y).item()
"""
    command = ["env", "LOCK=train.py", *torch_script(QUEUED + loop)]
    answer = ask("compare", *arms(command, command), "--repeats", 2, "--steps", 10, "--look-ahead", 0)
    assert answer["protocol"] == "lockstep", answer["protocol_reason"]
