"""Real PyTorch jobs, stuck and running: from outside, and under `record`."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from replay import FAULTS, diagnosed
from support import ask, descendants, finding, run, script, started, torch_script, two_ranks, wait_until

HANGS = {
    "rank": ["stuck_rank"],
    "spawned": ["stuck_rank"],
    "barrier": ["mismatched_collectives"],
    "worker": ["stuck_worker"],
    "ranks_worker": ["stuck_worker", "stuck_rank"],
    "all": ["stuck_line"],
}


def hang(how):
    command = [sys.executable, str(Path(__file__).with_name("hangs.py")), how]
    return command if how in ("worker", "spawned") else two_ranks(command)


def assert_explained(answer, how):
    stuck = [found for found in answer["findings"] if "stuck" in found["tags"]]
    assert answer["state"] == "stuck" and [found["id"] for found in stuck] == HANGS[how]
    first = answer["findings"][0]
    assert re.search(rf"# cause of .*\b{how}\b", first["where"][0]["source"])
    assert first["title"] in answer["verdict"] and first["where"][0]["source"] in answer["verdict"]
    assert "stuck_rank" not in HANGS[how] or finding(answer, "stuck_rank")["numbers"]["rank"] == 1


@pytest.mark.parametrize(
    "how", [how if how == "ranks_worker" else pytest.param(how, marks=pytest.mark.full) for how in HANGS]
)
def test_a_hang_is_explained_from_the_last_process(how):
    with started(hang(how), 1 if how == "worker" else 2, stderr=subprocess.DEVNULL) as job:
        last = descendants(job.pid)[-1]
        answer = wait_until(lambda: (seen := ask("attach", last, "--seconds", 0.5))["state"] == "stuck" and seen, 30)
    assert_explained(answer, how)
    roles = sorted((process["role"], process["rank"]) for process in answer["processes"] if process["role"] != "other")
    ranks = [0] if how == "worker" else [0, 1]
    workers = [("worker", rank) for rank in ranks for _ in range(2 * how.endswith("worker"))]
    assert roles == [("trainer", rank) for rank in ranks] + workers
    assert job.pid in [process["pid"] for process in answer["processes"]]


@pytest.mark.parametrize(
    "name, how", [("attach.rank", "rank"), ("attach.barrier", "barrier"), ("record.ranks_worker", "ranks_worker")]
)
def test_a_stored_hang_is_explained(name, how):
    assert_explained(diagnosed(name), how)


@pytest.mark.full
@pytest.mark.parametrize("how", HANGS)
def test_a_recording_that_hangs_says_so_once_and_goes_on(how):
    def alarms():
        return [line for line in Path("stderr").read_text().splitlines() if line.startswith("stepscope: [")]

    with (
        open("stderr", "w") as stderr,
        started(["stepscope", "record", "--quiet", "--", *hang(how)], stderr=stderr) as job,
    ):
        assert ask("diagnose")["state"] == "running"
        (alarm,) = wait_until(alarms)
        live = ask("diagnose")
        assert_explained(live, how)
        assert live["still_s"] >= 30 and live["running"] and job.poll() is None
        title = live["findings"][0]["title"]
        assert alarm.startswith(f"stepscope: [{HANGS[how][0]}]") and title in alarm
        assert title in " ".join(run("watch").stdout.split())
        wait_until(lambda: ask("diagnose")["still_s"] > 40)
        assert alarms() == [alarm]
        for pid in descendants(job.pid):
            os.kill(pid, signal.SIGKILL)
        job.wait()
    assert_explained(ask("diagnose"), how)


LONG_PAUSES = {
    "one that it has come through before": "time.sleep(20)\nstepscope.step()\nprint(flush=True)\ntime.sleep(45)",
    "work that moves": "print(flush=True)\nend = time.monotonic() + 40\n"
    "def read():\n    time.sleep(0.01)\ndef score():\n    time.sleep(0.01)\n"
    "while time.monotonic() < end:\n    read(), score()",
}


@pytest.mark.full
@pytest.mark.parametrize("case", LONG_PAUSES)
def test_a_long_pause_is_no_hang(case):
    command = script("import time, stepscope\nfor _ in range(20):\n    stepscope.step()\n" + LONG_PAUSES[case])
    with started(["stepscope", "record", "--quiet", "--", *command], stderr=subprocess.PIPE) as job:
        assert job.stderr.read() == "" and job.wait() == 0
    assert ask("diagnose")["state"] == "ended"


@pytest.mark.full
def test_a_recording_that_was_suspended_is_no_hang():
    body = (
        "import time, stepscope\nfor step in range(6):\n    time.sleep(2)\n    stepscope.step()\n    print(flush=True)"
    )
    command = ["stepscope", "record", "--quiet", "--", *script(body)]
    with started(command, 3, stderr=subprocess.PIPE, start_new_session=True) as job:
        time.sleep(1)
        os.killpg(job.pid, signal.SIGSTOP)
        time.sleep(35)
        os.killpg(job.pid, signal.SIGCONT)
        assert ask("diagnose")["state"] == "running" and job.stderr.read() == ""


@pytest.mark.full
@pytest.mark.parametrize("options, line", [(["--no-stacks"], "time.sleep(600)"), ([], "ctypes.PyDLL(None).pause()")])
def test_a_hang_without_samples_is_still_told(options, line):
    command = script(f"import ctypes, time, stepscope\nfor _ in range(20):\n    stepscope.step()\nwhile True: {line}")
    with started(["stepscope", "record", *options, "--", *command], 0, stderr=subprocess.PIPE) as job:
        assert job.stderr.readline().startswith("stepscope: [stuck_line]")
        assert "`stepscope attach" in ask("diagnose")["findings"][0]["suggestion"]
        assert ask("attach", job.pid, "--seconds", 1)["findings"][0]["where"][0]["line"] == 4


INLINE_VALIDATION = """
class Slow(TensorDataset):
    def __getitem__(self, i):
        time.sleep(0.002)
        return super().__getitem__(i)
class Pause(nn.Module):
    def forward(self, x):
        time.sleep(0.02)
        return x
model, teacher = nn.Sequential(Pause(), model), Pause().eval()
optimizer, held_out = sgd(), DataLoader(Slow(X[:40], Y[:40]), 10)
print(flush=True)
for x, y in forever(DataLoader(data, 8)):
    teacher(x)
    loss = model(x).sum()
    loss.register_hook(lambda _: time.sleep(0.02))
    loss.backward()
    optimizer.step()
    model.eval()
    for x, y in held_out:
        model(x)
    model.train()
"""


def test_a_validation_within_the_loop_is_told_from_training_and_from_a_teacher():
    """A step sleeps for 40 ms in forward passes, for 20 in its backward pass, and for 160 in its validation."""
    with started(torch_script(INLINE_VALIDATION)) as job:
        answer = ask("attach", job.pid, "--seconds", 3)
    phases = answer["phases"]
    assert answer["findings"][0]["id"] == "evaluation_in_hot_loop" and sum(phases.values()) == pytest.approx(1)
    assert phases["evaluation"] > phases["forward"] > phases["data"] and phases["backward"] > 0


SAME_AS_PROFILE = [
    "lightning_callback",
    "lightning_validation",
    "metrics_thread",
    "rebuilt_loader",
    "remote_rows",
    "safetensors_saves",
    "slow_collate",
    "trainer_evaluation",
    "trainer_gc_callback",
    "trainer_saves",
]


@pytest.mark.full
@pytest.mark.parametrize("name", SAME_AS_PROFILE)
def test_the_first_finding_is_that_of_profile(name):
    """bench/attach.py compares the phases, which a busy machine moves."""
    with started([sys.executable, FAULTS / f"{name}.py"], 0, stderr=subprocess.DEVNULL) as job:
        wait_until(lambda: (ask("attach", job.pid, "--seconds", 1)["phases"] or {}).get("backward"))
        answer = ask("attach", job.pid)
    assert answer["state"] == "running" and answer["findings"][0]["id"] == diagnosed(name)["findings"][0]["id"]
