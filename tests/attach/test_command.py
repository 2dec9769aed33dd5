"""`attach` itself: what it finds from which process, what it refuses, and when it calls a job stuck."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from support import ask, descendants, run, script, started, wait_until

# In one write, since several processes share the pipe.
READY = "import itertools, os, queue, sys, threading, time\ndef ready():\n    os.write(1, b'%d\\n' % os.getpid())\n"
SLEEPER = "ready()\ntime.sleep(600)\n"


def job_of(text, name="train.py"):
    return script(text, name, READY)


def attach(pid, *options, seconds=0.5):
    return ask("attach", pid, "--seconds", seconds, *options)


def trainers(answer):
    return {process["pid"]: process["rank"] for process in answer["processes"] if process["role"] == "trainer"}


MOVING = {
    "a loop that is nearly all one sleep": "for step in itertools.count():\n    time.sleep(0.1)",
    "the same in a function": "def train():\n    for step in itertools.count():\n        time.sleep(0.1)\ntrain()",
    "one long call that computes": "import hashlib\nhashlib.pbkdf2_hmac('sha1', b'', b'', 2**31 - 1)",
    "a slow write": "out, block = open(os.devnull, 'wb'), bytes(1 << 20)\nwhile out.write(block):\n    time.sleep(0.1)",
    "a wait for a thread that works": "import hashlib\n"
    "threading.Thread(target=hashlib.pbkdf2_hmac, args=('sha1', b'', b'', 2**31 - 1)).start()\nqueue.Queue().get()",
}
STILL = {
    "a lock": "queue.Queue().get()  # cause",
    "polling": "while not os.path.exists('never'):\n    time.sleep(0.05)  # cause",
    "spinning": "while not sys.argv[1:]: pass  # cause",
    "beside a heartbeat": "def beat():\n    for beats in itertools.count():\n        time.sleep(0.02)\n"
    "threading.Thread(target=beat).start()\nqueue.Queue().get()  # cause",
    "holding the GIL": "import ctypes\nctypes.PyDLL(None).pause()  # cause",
    "in another thread": "def train():\n    time.sleep(600)  # cause\n"
    "thread = threading.Thread(target=train)\nthread.start()\nthread.join()",
}


def settled(text):
    """What it imports is there before it says that it is ready."""
    return job_of(f"import ctypes, hashlib\nready()\n{text}\n")


@pytest.mark.parametrize("case", MOVING)
def test_a_slow_job_is_not_called_stuck(case):
    with started(settled(MOVING[case])) as job:
        answer = attach(job.pid, seconds=1)
    assert (
        answer["state"] == "running" and answer["still_s"] is None and "no PyTorch training step" in answer["verdict"]
    )


@pytest.mark.parametrize("case", STILL)
def test_a_stuck_job_gets_its_line(case):
    with started(settled(STILL[case])) as job:
        answer = wait_until(lambda: (seen := attach(job.pid))["state"] == "stuck" and seen, 20)
    (found,) = answer["findings"]
    assert found["id"] == "stuck_line" and found["where"][0]["source"].endswith("# cause")
    assert 0 < answer["still_s"] < 5 and any("slow save" in limit for limit in answer["limits"])
    assert ask("diagnose")["findings"] == answer["findings"]


def test_a_stopped_job_is_said_to_be_and_is_left_so():
    with started(job_of(SLEEPER)) as job:
        job.send_signal(signal.SIGSTOP)
        os.waitpid(job.pid, os.WUNTRACED)
        assert f"kill -CONT {job.pid}" in attach(job.pid)["findings"][0]["suggestion"]
        assert "\nState:\tT" in Path(f"/proc/{job.pid}/status").read_text()


def test_the_job_is_never_woken():
    def switches():
        return [line for line in Path(f"/proc/{job.pid}/status").read_text().splitlines() if "ctxt" in line]

    with started(job_of(SLEEPER)) as job:
        wait_until(lambda: attach(job.pid)["state"] == "stuck")
        before = switches()
        attach(job.pid)
        assert switches() == before


def ranks(numbers, world_size, command, port=1):
    """As a shell or a scheduler starts them."""
    variables = f"WORLD_SIZE={world_size} MASTER_ADDR=localhost MASTER_PORT={port}"
    return "".join(f"RANK={rank} {variables} {shlex.join(command)} & " for rank in numbers)


def test_any_process_leads_to_its_own_job_and_to_no_other():
    command = job_of("if os.environ['RANK'] == '1':\n    os.fork()\n" + SLEEPER)
    with started(["sh", "-c", ranks([0, 1], 2, command) + ranks([0], 2, command, port=2) + "wait"], 4) as shell:
        pids = set(map(int, shell.said))
        ours = {pid for pid in pids if b"MASTER_PORT=1\0" in Path(f"/proc/{pid}/environ").read_bytes()}
        for pid in ours:
            answer = attach(pid)
            assert {process["pid"] for process in answer["processes"]} == ours
            assert sorted(trainers(answer).values()) == [0, 1]
        assert {process["pid"] for process in attach(shell.pid)["processes"]} == pids


@pytest.mark.parametrize(
    "other, first_id", [("queue.Queue().get()", "stuck_rank"), ("spin()", "mismatched_collectives")]
)
def test_a_host_that_spins_beside_a_gpu_is_waiting(other, first_id):
    """A stand-in: CUDA maps a device of this name, and keeps its processor while it waits."""
    Path("nvidia-uvm").write_bytes(bytes(4096))
    command = job_of(f"""
        import functools, hashlib, mmap
        mapped = mmap.mmap(os.open("nvidia-uvm", os.O_RDWR), 0)
        spin = functools.partial(hashlib.pbkdf2_hmac, "sha1", b"", b"", 2**31 - 1)
        ready()
        if os.environ["RANK"] == "1":
            {other}
        spin()
    """)
    with started(["sh", "-c", ranks([0, 1], 2, command) + "wait"], 2) as shell:
        (found,) = wait_until(lambda: (seen := attach(shell.pid))["state"] == "stuck" and seen, 20)["findings"]
    assert found["id"] == first_id and "Rank 0 is waiting for the GPU at train.py:11" in found["evidence"]


def test_a_rank_that_has_ended_is_the_one_that_is_waited_for():
    """The stand-in for a GPU again, since a wait for the device is one for the other ranks."""
    Path("nvidia-uvm").write_bytes(bytes(4096))
    command = job_of("""
        import hashlib, mmap
        mapped = mmap.mmap(os.open("nvidia-uvm", os.O_RDWR), 0)
        ready()
        hashlib.pbkdf2_hmac("sha1", b"", b"", 2**31 - 1)
    """)
    with started(["sh", "-c", "export LOCAL_WORLD_SIZE=2; " + ranks([0], 2, command) + "wait"]) as shell:
        answer = wait_until(lambda: (seen := attach(shell.pid))["state"] == "stuck" and seen, 20)
    (found,) = answer["findings"]
    assert found["id"] == "stuck_rank" and "Rank 1 is no longer running" in found["evidence"]
    assert found["numbers"]["rank"] == 1 and "Rank 0 is waiting for the GPU" in found["evidence"]


def test_many_ranks_fit_on_a_screen():
    command = job_of("ready()\nif os.environ['RANK'] == '40':\n    queue.Queue().get()\ntime.sleep(600)")
    with started(["sh", "-c", ranks(range(64), 64, [command[0], "-S", command[1]]) + "wait"], 64) as shell:
        wait_until(lambda: attach(shell.pid)["state"] == "stuck")
        shown = run("attach", shell.pid, "--seconds", 0.5).stdout
    assert "ranks 0 to 39 and 41 to 63:" in shown and shown.index("rank 40:") < shown.index("to 63:")
    assert len(shown.splitlines()) < 24


def test_nodes_that_share_a_folder_are_merged_and_a_later_look_is_not():
    command = job_of(SLEEPER)
    with (
        started(["sh", "-c", ranks([0, 1], 4, command) + "wait"], 2) as first,
        started(["sh", "-c", ranks([2, 3], 4, command) + "wait"], 2) as second,
    ):
        alone = attach(first.pid, "--out", "shared")
        assert any("2 of the job's ranks are on other machines" in limit for limit in alone["limits"])
        both = attach(second.pid, "--out", "shared")
        assert sorted(trainers(both).values()) == [0, 1, 2, 3] and both["run_dir"] == alone["run_dir"]
        assert ask("diagnose", "--out", "shared")["processes"] == both["processes"]
        again = attach(second.pid, "--out", "shared")
        assert sorted(trainers(again).values()) == [2, 3] and again["run_dir"] != both["run_dir"]


def test_a_script_that_was_edited_since_the_start_is_said_to_be():
    with started(job_of(SLEEPER)) as job:
        os.utime("train.py", (time.time() + 60,) * 2)
        assert any("train.py changed during the run" in limit for limit in attach(job.pid)["limits"])


def test_ctrl_c_keeps_what_was_seen():
    with started(job_of(SLEEPER)) as job:
        words = ["stepscope", "attach", str(job.pid), "--seconds", "600", "--json"]
        with subprocess.Popen(words, stdout=subprocess.PIPE) as attaching:
            wait_until(lambda: list(Path().glob(".stepscope/runs/*/captures")))
            attaching.send_signal(signal.SIGINT)
            assert trainers(json.load(attaching.stdout)) == {job.pid: 0} and job.poll() is None


def refusal(pid, *options):
    done = run("attach", pid, *options)
    assert done.returncode == 2 and not done.stdout
    return done.stderr


def test_what_cannot_be_read_gets_a_message():
    with started(["sh", "-c", "echo; sleep 600"]) as job:
        assert "is not Python" in refusal(job.pid)
    assert "there is no process" in refusal(job.pid) and not Path(".stepscope").exists()
    with started(job_of("import glob\nready()\nwhile not glob.glob('out/*/captures'):\n    time.sleep(0.05)")) as job:
        assert "the job ended after" in refusal(job.pid, "--seconds", 60, "--out", "out")
    assert ask("diagnose", "--out", "out")["state"] == "ended"


def test_missing_permission_gets_a_message():
    """Nobody but root may read a process that has asked not to be dumped."""
    with (
        started(job_of("import ctypes\nctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n" + SLEEPER)) as job,
        tempfile.TemporaryDirectory() as folder,
    ):
        os.chmod(folder, 0o755)
        command = [shutil.copy(shutil.which("stepscope"), folder), "attach", str(job.pid)]
        done = subprocess.run(command, capture_output=True, text=True, user=None if os.geteuid() else 65534)
    assert done.returncode == 2 and "no permission" in done.stderr and "sudo" in done.stderr


def test_a_job_in_a_container_is_read_from_the_host():
    """It has its own process ids, and its script is on a file system that only it has."""
    inside = ["unshare", "--pid", "--fork", "--mount", "--mount-proc"]
    if subprocess.run([*inside, "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be made here")
    job_of(STILL["in another thread"].replace("thread.join", "ready()\nthread.join"))
    os.mkdir("own")
    steps = f"mount -t tmpfs none own && cp train.py own && exec {sys.executable} own/train.py"
    with started([*inside, "sh", "-c", steps]) as job:
        answer = wait_until(lambda: (seen := attach(job.pid))["state"] == "stuck" and seen, 20)
        assert job.said == ["1\n"] and list(trainers(answer)) == descendants(job.pid) and not os.listdir("own")
    assert answer["findings"][0]["where"][0]["source"] == "time.sleep(600)  # cause"
