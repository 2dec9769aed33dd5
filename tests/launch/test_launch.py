"""Starting and stopping a command, keeping its hands off the user's files, and saying what went wrong."""

import glob
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import SHORT, ask, is_running, output_of, profile, run, script, wait_until

MARKING = "import stepscope\nwhile True: stepscope.step()"

# Its children leave the process group, ignore polite signals, and lose their parent.
STUBBORN = """
import os, signal, time, stepscope
for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
    signal.signal(number, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        print(os.getpid(), flush=True)
        time.sleep(600)
    os._exit(0)
os.wait()
time.sleep(0.5)
print(os.getpid(), flush=True)
try:
    while True:
        stepscope.step()
        open("model.pt", "w").write("half trained")
        time.sleep(0.01)
finally:
    print("finally")
"""


def started_pids():
    words = [word for log in glob.glob(".stepscope/runs/*/stdout.log") for word in Path(log).read_text().split()]
    return [int(word) for word in words] if len(words) == 2 else None


@pytest.mark.parametrize("ending", ["window", "timeout", signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_survives(ending):
    Path("model.pt").write_text("three days of work")
    options = {"window": SHORT, "timeout": ("--seconds", 600, "--timeout", 8)}.get(ending, ("--seconds", 600))
    command = ["stepscope", "profile", *map(str, options), "--", *script(STUBBORN)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as launcher:
        pids = wait_until(started_pids)
        if isinstance(ending, int):
            wait_until(lambda: glob.glob(".stepscope/runs/*/scratch/overlay/started"))
            launcher.send_signal(ending)
    codes = {"window": 0, "timeout": 1, signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGKILL: -9}
    assert launcher.returncode == codes[ending] or (ending, launcher.returncode) == ("timeout", 0)
    if ending == signal.SIGKILL:
        wait_until(lambda: not glob.glob(".stepscope/runs/*/scratch"))
    assert not any(map(is_running, pids)) and not glob.glob(".stepscope/runs/*/scratch")
    assert Path("model.pt").read_text() == "three days of work"
    assert "finally" not in output_of(ask("diagnose"))


def test_what_was_diverted_is_listed_and_can_be_allowed():
    Path("old.pt").write_text("old")
    body = """
    import os, stepscope
    stepscope.step()
    open("new.pt", "w").write("new")
    os.remove("old.pt")
    print(os.environ.get("WANDB_MODE"))
    while True: stepscope.step()
    """
    answer = profile(script(body))
    assert [Path(path).name for key in ("written", "removed") for path in answer["diverted"][key]] == [
        "new.pt",
        "old.pt",
    ]
    assert Path("old.pt").exists() and not Path("new.pt").exists() and output_of(answer) == "offline\n"
    assert "new.pt" in Path(answer["report"]).read_text()
    profile(script(body), *SHORT, "--allow-writes")
    assert Path("new.pt").exists() and not Path("old.pt").exists()


def test_remote_storage_is_warned_of_before_the_run():
    done = run("profile", *SHORT, "--", *script(MARKING), "--save=s3://bucket/model")
    assert "Remote storage is not protected" in done.stderr and "Remote storage" in done.stdout


@pytest.mark.parametrize(
    "command, message",
    [
        (["no-such-program"], "no-such-program: no such program on PATH"),
        (["train.py"], "as in `python train.py`"),
        (["python train.py"], "separate words"),
    ],
)
def test_a_command_that_cannot_start(command, message):
    script(MARKING)
    done = run("profile", "--", *command)
    assert done.returncode == 2 and message in done.stderr
    assert not glob.glob(".stepscope/runs/*")


@pytest.mark.parametrize(
    "body, code, hint",
    [
        ("import no_such_module.part", 1, "`no_such_module` is missing"),
        ("raise ValueError('bad shape')", 1, "ValueError: bad shape"),
        ("import os; os.kill(os.getpid(), 9)", 137, "ran out of memory"),
        ("import os; os.kill(os.getpid(), 11)", 139, "signal 11"),
    ],
)
def test_a_crash_is_explained(body, code, hint):
    answer = profile(script(body), exit_code=1)
    assert answer["error"]["exit_code"] == code and hint in answer["error"]["hint"] == answer["next_step"]
    assert ask("diagnose")["error"] == answer["error"]


def test_a_hang_names_its_line():
    answer = profile(script("import threading\nthreading.Event().wait()"), "--timeout", 3, exit_code=1)
    assert (
        answer["error"]["timed_out"] and "train.py:2" in answer["error"]["hint"] and "--timeout" in answer["next_step"]
    )


def test_a_slow_run_that_reaches_the_timeout_keeps_its_answer():
    answer = profile(script("import time\n" + MARKING + "; time.sleep(1)"), "--warmup-steps", 1, "--timeout", 6)
    assert answer["error"] is None and answer["steps"]["measured"] >= 1
    assert any("reached --timeout" in limit for limit in answer["limits"])


@pytest.mark.parametrize("flag", ["-I", "-E", "-S", "-uI"])
def test_an_isolated_python_is_explained(flag):
    answer = profile([sys.executable, flag, "-c", "pass"])
    assert answer["source"] == "none" and f"without -{flag[-1]}" in answer["next_step"]


def test_an_old_python_is_explained():
    def is_old(path):
        return subprocess.run([path, "-c", "import sys; assert (3, 6) < sys.version_info < (3, 11)"]).returncode == 0

    found = glob.glob("/usr/bin/python3.[0-9]") + glob.glob(os.path.expanduser("~/.pyenv/versions/3.*/bin/python"))
    old = next(filter(is_old, found), None)
    if old is None:
        pytest.skip("no Python older than 3.11 is installed")
    answer = profile([old, "-c", "print('ran')"])
    assert "needs 3.11 or newer" in answer["next_step"] and output_of(answer) == "ran\n"


def test_an_unwritable_out_folder_is_named():
    Path("taken").write_text("a file")
    done = run("profile", "--out", "taken/runs", "--", *script(MARKING))
    assert done.returncode == 2 and "taken/runs" in done.stderr and "--out" in done.stderr


def test_cwd_label_seed_and_echo():
    Path("my project é").mkdir()
    script("import os, random\nprint(os.getcwd(), random.random())\n" + MARKING, "my project é/train.py")
    options = "--cwd", "my project é", "--label", "First Try!", "--seed", 3, "--echo", "--py-spy"
    first, second = (run("profile", *SHORT, *options, sys.executable, "train.py") for _ in range(2))
    assert first.returncode == 0 and first.stderr == second.stderr
    assert first.stderr.startswith(f"[out] {Path.cwd() / 'my project é'} 0.")
    assert len(glob.glob(".stepscope/runs/*-profile-first-try*")) == 2


def test_a_terminal_sees_progress():
    ours, theirs = pty.openpty()
    command = [
        "stepscope",
        "profile",
        "--seconds",
        "1",
        "--",
        *script("import time\n" + MARKING + "; time.sleep(0.01)"),
    ]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True, env={**os.environ, "TERM": "xterm"})
    assert b"measuring:" in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
