"""Temporary things go, repeats leave no more than one start does, and whatever stays is named."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import SHORT, STEPS, arms, output_of, profile, run, script, torch_script, wait_until

TEMPORARIES = """
import subprocess, tempfile
folder = tempfile.TemporaryDirectory(prefix="staged-", dir=".")
os.makedirs(folder.name + "/deep"); open(folder.name + "/deep/data.bin", "w").write("x")
elsewhere = tempfile.mkdtemp(suffix="-set")
open(elsewhere + "/data.bin", "w").write("x")
subprocess.run("touch $(mktemp -d)/data.bin; mktemp", shell=True, check=True)
file = tempfile.NamedTemporaryFile(suffix=".npy")
open("ready", "w").close()
train()
"""

# As Hydra does.
DATED = """
out = f"outputs/{time.time_ns()}"
os.makedirs(out); open(out + "/config.yaml", "w").write("lr: 0.1")
"""


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_temporary_files_go(temporary):
    command = script(TEMPORARIES, prelude=STEPS)
    done = run("compare", "--repeats", 2, *SHORT, *arms(command, command))
    assert done.returncode == 0 and "is still there: ready." in done.stderr
    assert os.listdir(temporary) == [] and sorted(os.listdir()) == [".stepscope", "ready", "train.py"]


def test_they_go_when_stepscope_is_killed(temporary):
    command = ["stepscope", "profile", "--seconds", "600", "--", *script(TEMPORARIES, prelude=STEPS)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:
        wait_until(Path("ready").exists)
        assert len(os.listdir(temporary)) == 4
        job.send_signal(signal.SIGKILL)
    wait_until(lambda: not os.listdir(temporary))


def test_a_download_through_a_temporary_file_is_kept_and_a_private_folder_is_not_temporary():
    body = """
    import tempfile
    os.mkdir("checkpoints", 0o700)
    folder = tempfile.mkdtemp(dir=".")
    open(folder + "/weights", "w").write("x")
    os.rename(folder, "model")
    with tempfile.NamedTemporaryFile(dir=".", delete=False) as file: file.write(b"y")
    os.rename(file.name, "set")
    train()
    """
    done = run("profile", *SHORT, "--", *script(body, prelude=STEPS))
    assert (done.stdout + done.stderr).count("is still there: checkpoints, model, set.") == 1
    assert Path("model/weights").read_text() + Path("set").read_text() == "xy"


def test_shared_memory_goes():
    body = """
    import multiprocessing
    from multiprocessing import resource_tracker, shared_memory
    torch.multiprocessing.set_sharing_strategy("file_system")
    segment, lock = shared_memory.SharedMemory(create=True, size=8), multiprocessing.get_context("spawn").Lock()
    resource_tracker.unregister(segment._name, "shared_memory")
    shared = torch.ones(4).share_memory_().untyped_storage()
    print(segment.name, "sem." + lock._semlock.name[1:], shared._share_filename_cpu_()[1][1:].decode())
    optimizer = sgd()
    for x, y in forever(DataLoader(data, 32, num_workers=1)):
        learn(optimizer, x, y)
    """
    names = output_of(profile(torch_script(body))).split()
    assert len(names) == 3 and [name for name in names if Path("/dev/shm", name).exists()] == []


def test_a_comparison_leaves_one_starts_output_and_both_arms_downloads(monkeypatch):
    monkeypatch.setenv("HF_HOME", os.path.abspath("hub"))
    download = """
path = f"hub/{sys.argv[1]}"
if not os.path.exists(path):
    print("downloading")
    os.makedirs("hub", exist_ok=True); open(path, "w").close()
train()
"""
    command = script(DATED + download, prelude=STEPS)
    done = run("compare", "--repeats", 2, *SHORT, *arms([*command, "small"], [*command, "large"]))
    assert "is still there: hub, outputs." in done.stderr and "is still there: hub/large." in done.stderr
    assert len(os.listdir("outputs")) == 1
    assert sum(log.read_text().count("downloading") for log in Path(".stepscope").rglob("stdout.log")) == 2


def test_fix_leaves_one_starts_output():
    body = """
import gc
kept = [[] for _ in range(100_000)]
while True:
    gc.collect()
    stepscope.step(samples=1, loss=1.0)
"""
    done = run("fix", "--budget", 1, "--repeats", 2, "--seconds", 0.1, "--", *script(DATED + body, prelude=STEPS))
    assert "is still there: outputs." in done.stdout
    assert len(list(Path(".stepscope").rglob("stdout.log"))) > 4 and len(os.listdir("outputs")) == 1


@pytest.mark.parametrize("command", ["profile", "record"])
def test_runs_stay_out_of_git(command):
    subprocess.run(["git", "init", "-q"], check=True)
    assert run(command, "--", "true").returncode == 0 and list(Path(".stepscope/runs").iterdir())
    assert subprocess.run(["git", "status", "--porcelain"], capture_output=True, check=True).stdout == b""
    run(command, "--out", "kept", "--", "true")
    assert subprocess.run(["git", "status", "--porcelain"], capture_output=True, check=True).stdout == b"?? kept/\n"
