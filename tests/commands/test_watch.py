"""`stepscope watch`, and `record` under a shell's job control, in a real terminal: tmux."""

import os
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from support import ROOT, recording, run, script, wait_until

SAMPLE = ROOT / "tests/samples/record-v1"
SPARK = "[▁-█]{8}"

STEERED = """
    import os, time, stepscope
    from stepscope.monitor import PerformanceMonitor
    with PerformanceMonitor({"slow_operation_ms": 1}).measure("roll\\x1b[2Jout"):
        time.sleep(0.01)
    while not os.path.exists("end"):
        time.sleep(0.01)
        stepscope.step(samples=8, loss=0.25)
        if os.path.exists("hang"):
            time.sleep(600)
"""


class Terminal:
    def __init__(self):
        self.server = f"stepscope-test-{uuid.uuid4().hex}"
        self.tmux("-f", os.devnull, "new-session", "-d", "-x", 100, "-y", 30, "PS1='ready> ' bash --norc --noprofile")
        self.wait_for("ready>")

    def tmux(self, *words):
        command = ["tmux", "-u", "-L", self.server, *map(str, words)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def wait_for(self, pattern, *options):
        return wait_until(lambda: re.search(pattern, text := self.tmux("capture-pane", "-p", *options), re.S) and text)

    def state(self):
        return self.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag}").strip()


@pytest.fixture
def terminal():
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    opened = Terminal()
    yield opened
    opened.tmux("kill-server")


def wait_for_run():
    wait_until(lambda: list(Path().glob(".stepscope/runs/*/run.json")))


def test_the_live_view_follows_a_run_and_gives_the_terminal_back(terminal):
    with recording(script(STEERED)) as process:
        wait_for_run()
        terminal.type("stty -g > before; stepscope watch --interval 0.1", "Enter")
        whole = f"running.*loss 0.25.*samples/s.*{SPARK}.*step time.*memory.*phases.*rank 0.*alert"
        terminal.wait_for(whole)
        terminal.wait_for("\x1b\\[", "-e")
        assert terminal.state() == "1 0"

        terminal.tmux("resize-window", "-x", 44, "-y", 9)
        terminal.wait_for(f"^running[^\n]*\nthroughput[^\n]*{SPARK}\nstep time")
        terminal.tmux("resize-window", "-x", 100, "-y", 30)
        terminal.type("C-z")
        terminal.wait_for("Stopped")
        assert terminal.state() == "0 1"
        terminal.type("fg", "Enter")
        terminal.wait_for(whole)
        terminal.type("q")
        wait_until(lambda: terminal.state() == "0 1")
        terminal.wait_for("ready> *\n*$")

        terminal.type("clear; NO_COLOR=1 stepscope watch --interval 0.1; stty -g > after; echo left $?", "Enter")
        Path("hang").touch()
        assert "\x1b" not in terminal.wait_for(r"stuck for.*train\.py:\d+ +time\.sleep\(600\)", "-e")
        process.terminate()
        terminal.wait_for("killed.*left 0")
    assert terminal.state() == "0 1" and Path("before").read_text() == Path("after").read_text()


def test_ctrl_z_stops_a_recording_and_fg_continues_it(terminal):
    script("import os\nprint('pid', os.getpid())\nprint('got', input())\nraise SystemExit(4)")
    terminal.type(f"stepscope record -- {sys.executable} train.py", "Enter")
    pid = re.search(r"pid (\d+)", terminal.wait_for(r"pid \d+\n"))[1]
    terminal.type("C-z")
    terminal.wait_for("Stopped")
    assert Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"
    terminal.type("fg; echo code $?", "Enter")
    terminal.wait_for(r"code \$\?\nstepscope record")
    terminal.type("word", "Enter")
    terminal.wait_for("got word.*report.*code 4")


def test_a_pipe_gets_one_plain_picture_or_a_line_for_each_refresh():
    with recording(script(STEERED)):
        wait_for_run()
        picture = wait_until(lambda: "alert" in (text := run("watch").stdout) and "phases" in text and text)
        assert picture.startswith("running") and "\x1b" not in picture and "rollout" in picture
        words = ["stepscope", "watch", "--follow", "--interval", "0.05"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, encoding="utf-8") as follower:
            assert re.match(r"running: .*, step [\d,]+, loss 0.25", follower.stdout.readline())
            Path("end").touch()
            assert re.search("^finished", follower.stdout.read(), re.M) and follower.wait() == 0


@pytest.mark.parametrize("columns", [1, 5, 12, 31, 40, 70, 200])
def test_no_line_is_wider_than_the_terminal(columns):
    done = run("watch", SAMPLE, env={**os.environ, "COLUMNS": str(columns)})
    assert done.returncode == 0 and max(map(len, done.stdout.splitlines())) <= columns
    assert columns < 70 or ("step 12,000" in done.stdout and "step_time_drift" in done.stdout)


def test_only_a_recording_can_be_watched():
    done = run("watch", ROOT / "tests/samples/profile-v1")
    assert done.returncode == 2 and "not a recording" in done.stderr
    done = run("watch")
    assert done.returncode == 2 and "stepscope record" in done.stderr


@pytest.mark.full
def test_a_pause_is_named_after_what_fills_it():
    body = """
        import os, time, torch
        def pause(name):
            while not os.path.exists(name):
                time.sleep(0.01)
        class Slow:
            def __reduce__(self):
                pause("saved")
                return int, ()
        model = torch.nn.Linear(4, 4)
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(20):
            model(torch.ones(8, 4)).sum().backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            while not os.path.exists("evaluated"):
                model(torch.ones(8, 4))
                time.sleep(0.01)
        torch.save(Slow(), "model.pt")
    """
    with recording(script(body)):
        for activity, end in ("evaluating", "evaluated"), ("saving", "saved"):
            view = wait_until(lambda word=activity: (text := run("watch", "--once").stdout).startswith(word) and text)
            assert re.search(rf"rank 0 +step 20 +{activity}", view) and "no step for" not in view
            Path(end).touch()
