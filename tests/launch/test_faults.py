"""Kills at random moments, a full disk, and two stepscopes at once: no file is lost, and no process is left."""

import contextlib
import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import ask, is_running, run, wait_until

# It saves as scripts do: in place, by a rename, and by pruning. Its worker leaves the process group.
TRAINS = """\
import gc, os, subprocess, stepscope
subprocess.Popen(["sleep", "1000"], start_new_session=True)
heap = [[i] for i in range(30_000)]
for step in range(10**9):
    gc.collect()
    stepscope.step(samples=8, loss=1 + 1 / (1 + step))
    if step % 8 == 0:
        with open("model.pt", "w") as file:
            file.write(str(step))
        with open("next.pt", "w") as file:
            file.write(str(step))
        os.replace("next.pt", "best.pt")
        if os.path.exists("old.pt"):
            os.remove("old.pt")
"""
FIXED = TRAINS.replace("    gc.collect()\n", "")
SETTINGS = '{"theme": "dark", "mcpServers": {"other": {"command": "other"}}}\n'
FILES = {"train.py": TRAINS, "model.pt": "days", "best.pt": "weeks", "old.pt": "months", "home/.claude.json": SETTINGS}
COMMAND = [sys.executable, "train.py"]
WINDOW = ["--steps", "24", "--seconds", "0.1"]
JOBS = {
    "profile": ["profile", *WINDOW, "--", *COMMAND],
    "compare": [
        "compare",
        *WINDOW,
        "--repeats",
        "2",
        "--baseline",
        shlex.join(COMMAND),
        "--candidate",
        shlex.join(COMMAND),
    ],
    "fix": ["fix", *WINDOW, "--keep", "--", *COMMAND],
    "setup": ["setup", "--yes", "--agent", "claude"],
}


def lay_out(folder):
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder, "home").mkdir(parents=True)
    for name, text in FILES.items():
        Path(folder, name).write_text(text)


def start(job, folder, *before):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("CLAUDE", "CODEX", "XDG"))}
    environment |= {"HOME": str(folder / "home"), "STARTED_BY": str(folder)}
    words = ["stepscope", JOBS[job][0], *before, *JOBS[job][1:]]
    return subprocess.Popen(
        words, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def processes_of(folder):
    """By pid, the command line of everything that start() led to."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"STARTED_BY={folder}\0".encode() in (entry / "environ").read_bytes() and is_running(entry.name):
                found[int(entry.name)] = (entry / "cmdline").read_text().split("\0")[:-1]
    return found


def assert_nothing_is_lost_or_left(folder):
    wait_until(lambda: not processes_of(folder))
    assert [(folder / name).read_text() for name in ("model.pt", "best.pt", "old.pt")] == ["days", "weeks", "months"]
    assert (folder / "train.py").read_text() in (TRAINS, FIXED)
    settings = json.loads((folder / "home/.claude.json").read_text())
    settings["mcpServers"].pop("stepscope", None)
    assert settings == json.loads(SETTINGS)


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("kills", [2, pytest.param(50, marks=pytest.mark.full)])
def test_kills_at_random_moments(job, kills):
    folder, chance = Path("work").resolve(), random.Random(kills)
    lay_out(folder)
    began = time.monotonic()
    undisturbed = start(job, folder)
    assert undisturbed.communicate() and undisturbed.returncode == 0
    whole_s = time.monotonic() - began
    assert_nothing_is_lost_or_left(folder)

    while kills:
        lay_out(folder)
        launcher = start(job, folder)
        time.sleep(chance.uniform(0, whole_s))
        hits_trainer = job != "setup" and chance.random() < 0.3
        trainers = (
            [pid for pid, words in processes_of(folder).items() if words[1:] == ["train.py"]] if hits_trainer else []
        )
        if launcher.poll() is not None:
            whole_s *= 0.95
        elif trainers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(chance.choice(trainers), signal.SIGKILL)
                kills -= 1
        else:
            launcher.send_signal(
                chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
            )
            kills -= 1
        launcher.communicate(timeout=300)
        assert_nothing_is_lost_or_left(folder)
        done = run("diagnose", cwd=folder)
        assert done.returncode == 0 or (done.returncode == 2 and done.stderr.startswith("stepscope: "))


def test_two_stepscopes_in_one_folder():
    folder = Path("work").resolve()
    lay_out(folder)
    launchers = [start(job, folder) for job in ("profile", "profile", "compare")]
    assert [(launcher.communicate(), launcher.returncode)[1] for launcher in launchers] == [0, 0, 0]
    assert_nothing_is_lost_or_left(folder)
    answers = [ask("diagnose", path) for path in folder.glob(".stepscope/runs/*")]
    assert sorted(answer["kind"] for answer in answers) == ["compare", "profile", "profile"]
    assert all(answer["steps"]["measured"] >= 24 for answer in answers if answer["kind"] == "profile")


@pytest.fixture
def small_disk():
    disk = Path("disk").resolve()
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("a small file system cannot be mounted here")
    yield disk
    subprocess.run(["umount", disk], check=True)


@pytest.mark.full
@pytest.mark.parametrize("job", JOBS)
def test_a_disk_that_fills_at_any_point(small_disk, job):
    folder = small_disk / "work"
    for free_kib in (0, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 512, 1024, 2048):
        (small_disk / "ballast").write_bytes(b"")
        lay_out(folder)
        (small_disk / "ballast").write_bytes(bytes(shutil.disk_usage(small_disk).free - 1024 * free_kib))
        launcher = start(job, folder, *([] if job == "setup" else ["--timeout", "10"]))
        complaint = launcher.communicate(timeout=300)[1]
        assert launcher.returncode in (0, 1) or (launcher.returncode == 2 and "No space left" in complaint), (
            free_kib,
            complaint,
        )
        assert_nothing_is_lost_or_left(folder)
