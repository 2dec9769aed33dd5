"""Each of our threads at work beside the others. scripts/thread-sanitizer runs this to look for races."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
from support import ask, run, script, wait_until

pytestmark = pytest.mark.full

WINDOW = ("--warmup-steps", 3, "--steps", 60, "--seconds", 1, "--timeout", 300)

# It runs Python, runs native code without the GIL, sleeps, prints and forks, while other threads fill one monitor.
BUSY = """
import hashlib, logging, os, sys, threading, time, stepscope
from stepscope.monitor import PerformanceMonitor
monitor, block, done = PerformanceMonitor(), bytes(1 << 20), threading.Event()
def work(name):
    with monitor.measure(name, track_memory=True):
        sum(range(5000))
        hashlib.sha256(block)
        time.sleep(0.003)
def help_out():
    while not done.is_set():
        work("helper")
def train(steps):
    for step in range(steps):
        work("step")
        print(f"step {step} loss {1 / (1 + step)}")
        logging.warning("still here")
        if step % 25 == 10:
            if os.fork() == 0:
                work("child")
                os._exit(0)
            os.wait()
        stepscope.step(samples=4, loss=1 / (1 + step))
helpers = [threading.Thread(target=help_out, daemon=True) for _ in range(2)]
for helper in helpers:
    helper.start()
"""


def test_a_profile():
    answer = ask("profile", *WINDOW, "--echo", command=script(BUSY + "train(10**9)"))
    assert answer["source"] == "hook" and answer["lines"] and answer["resources"]["tree_rss_peak"]
    assert {span["name"] for span in answer["spans"]} >= {"step", "helper"}


def test_training_that_moves_from_thread_to_thread():
    body = """
train(30)
for steps in 30, 30, 10**9:
    time.sleep(1.5)
    trainer = threading.Thread(target=train, args=(steps,))
    trainer.start()
    trainer.join()
"""
    answer = ask("profile", "--steps", 120, "--timeout", 300, command=script(BUSY + body))
    assert answer["steps"]["measured"] >= 120


def test_a_program_known_only_by_its_log():
    answer = ask("profile", *WINDOW, command=script(BUSY + "stepscope.step = dict\ntrain(10**9)"))
    assert answer["source"] == "log_lines" and answer["steps"]["measured"] >= 60


@pytest.mark.parametrize("protocol", ["lockstep", "whole-runs"])
def test_a_comparison(protocol):
    command = shlex.join(script(BUSY + "train(10**9)"))
    options = "--protocol", protocol, "--repeats", 2, "--steps", 20, "--seconds", 0, "--timeout", 300
    answer = ask("compare", "--baseline", command, "--candidate", command, *options)
    assert answer["error"] is None and answer["decision"]


def test_a_recording_that_is_read_meanwhile_and_folds():
    body = """
time.sleep(1)
train(50)
for _ in range(150_000):
    stepscope.step(samples=4)
open("far", "w").close()
while not os.path.exists("enough"):
    train(5)
done.set()
"""
    command = ["stepscope", "record", "--quiet", "--max-disk", "16MiB", "--", *script(BUSY + body)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as recording:
        try:
            wait_until(Path("far").exists, 300)
            assert ask("diagnose")["running"]
        finally:
            Path("enough").touch()
    steps = ask("diagnose")["steps"]
    assert recording.returncode == 0 and steps["detailed"] < 150_000 < steps["total"]


def test_calls_to_the_server_at_once():
    arguments = {"command": script(BUSY + "train(10**9)"), "steps": 30, "seconds": 0, "timeout": 300}
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    with subprocess.Popen(["stepscope", "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for number in 1, 2:
            call = {"name": "profile", "arguments": arguments, "_meta": {**meta, "progressToken": number}}
            request = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": call}
            print(json.dumps(request), file=server.stdin, flush=True)
        answers = (message for message in map(json.loads, server.stdout) if "id" in message)
        assert [next(answers)["result"]["structuredContent"]["source"] for _ in range(2)] == ["hook", "hook"]
    assert run("diagnose").returncode == 0
