"""`stepscope record`: the command does not notice it, and the report covers the whole run."""

import contextlib
import fcntl
import json
import os
import pty
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest
from slow_device import DEVICE
from support import ROOT, ask, finding, is_running, recording, run, script, torch_script, wait_until

CAP = 16 * 2**20
SMALL = ("--max-disk", "16MiB")


def record(command, *options, exit_code=0):
    done = run("record", "--quiet", *options, "--", *command)
    assert done.returncode == exit_code, done.stderr
    return ask("diagnose")


def run_folder():
    return next(Path(".stepscope/runs").iterdir())


def disk_use():
    total = 0
    for path in run_folder().rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def sources(item):
    return [place["source"] for place in item["where"]]


def test_the_command_has_our_streams_variables_and_files():
    Path("model.pt").write_text("old")
    body = """
        import json, os, sys
        open("model.pt", "w").write("new")
        print(json.dumps([input(), dict(os.environ), os.listdir("/proc/self/fd")]))
        sys.stderr.write("warning\\r")
        sys.exit(3)
    """
    plain, recorded = (
        subprocess.run([*before, *script(body)], input=b"hello\n", capture_output=True, env=dict(os.environ))
        for before in ([], ["stepscope", "record", "--quiet", "--"])
    )
    assert (recorded.returncode, recorded.stderr) == (3, b"warning\r") and Path("model.pt").read_text() == "new"
    (said, variables, descriptors), (_, usual, usual_descriptors) = map(json.loads, (recorded.stdout, plain.stdout))
    assert said == "hello" and descriptors == usual_descriptors
    assert {name for name in variables if variables[name] != usual.get(name)} == {"PYTHONPATH", "STEPSCOPE_CONTROL"}


def test_json_goes_to_stderr_and_a_lost_folder_keeps_the_exit_code():
    done = run("record", "--json", "--", "echo", "mine")
    assert done.stdout == "mine\n" and json.loads(done.stderr)["kind"] == "record"
    done = run("record", "--", "sh", "-c", "rm -r .stepscope; exit 5")
    assert done.returncode == 5 and "no report was written" in done.stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["--max-disk", "1MiB", "--", "true"], "16MiB or more"), (["--", "no-such-program"], "no such program")],
)
def test_bad_usage_starts_nothing(words, complaint):
    done = run("record", *words)
    assert done.returncode == 2 and complaint in done.stderr and not list(Path().glob(".stepscope/runs/*"))


# It takes each signal from the kernel as it comes, so that Python cannot merge two. SIGALRM ends it.
COUNTER = """
    import os, signal
    wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGALRM}
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    print(os.isatty(0), os.isatty(1), flush=True)
    while (number := signal.sigwait(wanted)) != signal.SIGALRM:
        print(number.name, flush=True)
"""


def to_every_process(pid, number):
    for each in [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()), pid]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(each, number)


@pytest.mark.parametrize("send", [os.kill, os.killpg, to_every_process])
def test_a_signal_arrives_exactly_once(send):
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1]
    with recording(script(COUNTER), stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        for number in numbers:
            send(process.pid, number)
            assert process.stdout.readline().strip() == number.name
        os.kill(process.pid, signal.SIGALRM)  # a second copy of any would be passed on before this
        assert process.stdout.read() == "" and process.wait() == 0


def test_the_terminal_is_the_commands_and_ctrl_c_arrives_once():
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with (
        recording(script(COUNTER), **streams, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) as process,
        open(ours, "r+b", buffering=0) as terminal,
    ):
        assert terminal.readline().split() == [b"True", b"True"]
        terminal.write(b"\x03")
        assert terminal.readline().endswith(b"SIGINT\r\n")
        os.kill(process.pid, signal.SIGALRM)
        assert process.wait() == 0
        os.write(theirs, b"end\n")
        assert terminal.readline() == b"end\r\n"
    os.close(theirs)


LONG_RUN = """
    import os, sys, time, stepscope
    stepscope.step(samples=8, loss=7.0, device="tpu")
    for number in range(2, 150_001):
        if number == 1000:
            time.sleep(0.5)
        stepscope.step(samples=8, loss=1 / number)
"""


def test_folding_keeps_the_count_the_facts_and_an_early_stall_with_its_line():
    answer = record(script(LONG_RUN + "    os.kill(os.getpid(), 9)\n"), *SMALL, exit_code=137)
    assert answer["steps"]["total"] == 150_000 > 10 * answer["steps"]["detailed"]
    assert answer["step_time_ms"]["n"] == answer["steps"]["measured"] == 149_995
    assert answer["step_time_ms"]["max"] >= 500 and answer["device"] == "tpu"
    assert answer["loss"] == {"first": 7, "last": pytest.approx(1 / 150_000)}
    stall = next(stall for stall in answer["stalls"]["first"] if stall["step"] == 1000)
    assert stall["excess_ms"] >= 499 and sources(stall) == ["time.sleep(0.5)"]
    assert answer["error"]["exit_code"] == 137 and "after 150,000 steps" in answer["verdict"]
    assert disk_use() <= CAP


def test_a_folded_line_has_its_share_of_the_whole_run_and_folding_is_no_stall():
    body = """
        import time, stepscope
        began = time.perf_counter()
        for number in range(1, 200_001):
            if number <= 200:
                time.sleep(0.005)
                slept_s = time.perf_counter() - began
            stepscope.step(samples=1, loss=1.0 if number < 50_000 else float("nan"))
        open("slept_s", "w").write(str(slept_s * 195 / 200))
    """
    answer = record(script(body), *SMALL)
    assert answer["steps"]["detailed"] < 50_000
    wrong, slow, *rest = answer["findings"]
    assert wrong["id"] == "non_finite" and wrong["numbers"]["step"] == 50_000
    (sleep,) = (place for place in slow["where"] if place["source"] == "time.sleep(0.005)")
    assert sleep["line"] in (line["line"] for line in answer["lines"])
    share = float(Path("slept_s").read_text()) / answer["window"]["duration_s"]
    assert sleep["share"] == pytest.approx(share, rel=0.3)
    assert answer["stalls"]["period_steps"] is None
    assert {found["id"] for found in rest} <= {"step_time_drift"}  # a neighbour can really slow steps of 2 us


@pytest.mark.parametrize("command", ["record", "profile"])
def test_steps_that_a_scaler_skips_are_no_finding_but_a_nan_is(command):
    body = """
        import sys, torch
        model = torch.nn.Linear(4, 4)
        optimizer = torch.optim.SGD(model.parameters())
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127)
        for number in range(1, 41):
            batch = torch.full((8, 4), float("nan") if number == 30 else 100.0)
            optimizer.zero_grad()
            scaler.scale(model(batch).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
    """
    assert run(command, "--", *script(body)).returncode == 0
    answer = ask("diagnose")
    numbers = finding(answer, "non_finite")["numbers"]
    assert answer["per_step"]["skipped_steps"] > 0.1
    assert (numbers["step"], numbers["steps"], numbers["recovered"]) == (30, 1, True)


def test_two_machines_of_one_job_are_ranks_of_one_report():
    body = """
        import glob, os, time, stepscope
        stepscope.step(samples=8)
        open(f"began{os.getpid()}", "w").close()
        while len(glob.glob("began*")) < 2:
            time.sleep(0.01)
        for _ in range(20_000):
            stepscope.step(samples=8)
    """
    command, options = script(body), (*SMALL, "--run-id", "job")
    with recording(command, *options) as one, recording(command, *options) as other:
        assert one.wait() == other.wait() == 0
    answer = ask("diagnose", ".stepscope/runs/job")
    assert [rank["steps"] for rank in answer["ranks"]] == [20_001] * 2 and answer["steps"]["detailed"] < 20_000
    assert "rank 1" in run("watch").stdout


def test_training_and_the_cap_outlast_stepscope():
    start = "    import os\n    print(os.getpid(), flush=True)\n    input()\n"
    with recording(script(start + LONG_RUN), *SMALL, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        trainer = int(process.stdout.readline())
        process.kill()
        process.wait()
        process.stdin.write(b"\n")
        process.stdin.flush()
        sizes = []
        wait_until(lambda: sizes.append(disk_use()) or not is_running(trainer))
    answer = ask("diagnose")
    assert answer["steps"]["total"] == 150_000 and max(sizes) <= CAP and not answer["running"]
    assert any("stepscope was killed" in limit for limit in answer["limits"])


def test_training_goes_on_when_nothing_more_can_be_written():
    body = """
        import resource, stepscope
        for number in range(20_000):
            stepscope.step()
            if number == 100:
                resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))
        print("trained")
    """
    done = run("record", "--quiet", "--", *script(body))
    assert (done.returncode, done.stdout, done.stderr.count("training goes on")) == (0, "trained\n", 1)
    answer = ask("diagnose")
    assert 100 < answer["steps"]["total"] < 20_000 and any("switched itself off" in text for text in answer["limits"])


def test_a_hang_shows_each_ranks_line_live_and_afterwards():
    body = """
        import os, threading, time, stepscope
        stepscope.step()
        open(f"began{os.environ['RANK']}", "w").close()
        while not (os.path.exists("began0") and os.path.exists("began1")):
            time.sleep(0.01)
        for _ in range(100):
            stepscope.step()
        if os.environ["RANK"] == "0":
            threading.Event().wait()
        time.sleep(600)
    """
    one = " ".join(script(body))
    with recording(["sh", "-c", f"RANK=0 {one} & RANK=1 {one}"]) as process:
        wait_until(lambda: Path("began0").exists() and Path("began1").exists())

        def when_both_are_stuck():
            time.sleep(0.3)
            answer = ask("diagnose")
            return [seen["stuck"] for seen in answer["last_seen"]] == [True, True] and answer

        live = wait_until(when_both_are_stuck)
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait() == 143
    for answer, is_live in ((live, True), (ask("diagnose"), False)):
        lines = {seen["rank"]: sources(seen) for seen in answer["last_seen"]}
        assert lines == {0: ["threading.Event().wait()"], 1: ["time.sleep(600)"]}
        assert answer["running"] == is_live and "stuck" in answer["verdict"] and "rank 1 at" in answer["verdict"]


def test_a_run_that_never_starts_or_that_raises_says_where():
    with recording(script("import time\ntime.sleep(600)")) as process:
        wait_until(lambda: list(Path().glob(".stepscope/runs/*/run.json")))
        wait_until(lambda: ask("diagnose")["last_seen"])
        process.terminate()
        assert process.wait() == 143
    assert "before its first step, at train.py:2" in ask("diagnose")["verdict"]
    answer = record(script("import stepscope\nstepscope.step()\n{}['lr']"), exit_code=1)
    assert "after 1 step, at train.py:3" in answer["verdict"] and answer["error"]["stderr_tail"] == "KeyError: 'lr'"


def test_lines_are_quoted_as_they_ran_after_the_script_is_edited():
    with recording(script("import time, stepscope\nstepscope.step()\ntime.sleep(600)")) as process:
        wait_until(lambda: [copy for copy in Path().glob(".stepscope/runs/*/sources/*") if len(copy.name) == 64])
        wait_until(lambda: "train.py:3" in run("watch").stdout)
        script("pass\n" * 9)
        process.terminate()
        process.wait()
    assert sources(ask("diagnose")["last_seen"][0]) == ["time.sleep(600)"] and not (run_folder() / "sources").exists()


EPOCHS = """
optimizer, train = sgd(), DataLoader(data, 32, num_workers=1)
def save(path):
    torch.save([torch.zeros(100_000), model.state_dict()], path)
for epoch in range(int(sys.argv[1])):
    model.train()
    for number, (x, y) in enumerate(train):
        loss = learn(optimizer, x, y)
        if (epoch, number) == (1, 9):
            time.sleep(2)
    model.eval()
    with torch.no_grad():
        for x, y in DataLoader(data, 64):
            model(x)
    save("model.pt")
print(loss.item())
"""


def test_the_report_covers_startup_epochs_validation_and_checkpoints():
    done = run("record", "--", *torch_script(EPOCHS), 3)
    answer = json.loads((run_folder() / "report.json").read_text())
    assert answer["steps"]["total"] == 60 and answer["loss"]["last"] == pytest.approx(float(done.stdout))
    assert [(epoch["steps"], epoch["samples"]) for epoch in answer["epochs"]] == [(20, 640)] * 3
    assert all(epoch["validation_s"] > 0 and epoch["checkpoint_s"] > 0 for epoch in answer["epochs"])
    assert answer["validation"]["count"] == answer["checkpoints"]["count"] == 3
    assert sources(answer["checkpoints"])[0].startswith("torch.save(") and Path("model.pt").exists()
    assert "import torch" in sources(answer["startup"]) and answer["startup"]["seconds"] < answer["wall_s"]
    assert next(sources(stall) for stall in answer["stalls"]["first"] if stall["step"] == 31) == ["time.sleep(2)"]
    markdown = (run_folder() / "report.md").read_text()
    assert all(f"## {part}" in markdown for part in ("Start-up", "Epochs", "Each stall"))


@pytest.mark.full
def test_workers_that_restart_each_epoch_stay_within_the_cap():
    sizes = []
    with recording([*torch_script(EPOCHS), "300"], *SMALL) as process:
        wait_until(lambda: list(Path().glob(".stepscope/runs/*")))
        wait_until(lambda: sizes.append(disk_use()) or process.poll() is not None, seconds=900)
    answer = ask("diagnose")
    assert process.returncode == 0 and max(sizes) <= CAP and answer["steps"]["total"] == 6000
    assert answer["epochs"][-1]["epoch"] == answer["checkpoints"]["count"] == 300


def test_losses_on_a_device_are_read_without_waiting_for_it():
    """The device has no `cat` and no cast, since on a GPU the first use of any kernel waits."""
    body = """
import stepscope
copies = []
def queue_copy(tensor, non_blocking=False, **_):
    (copies if non_blocking else waits).append(1)
    return tensor.host.clone()
library.impl("_to_copy", queue_copy, "PrivateUse1")
class Event:
    def record(self, stream): self.asked = 0
    def query(self):
        self.asked += 1
        return self.asked > 1
    def synchronize(self): waits.append(1)
torch.slow.Event, torch.slow.current_stream = Event, lambda device: None
for steps in range(1, 2000):
    loss = torch.tensor([float(steps)], dtype=torch.float64 if steps % 2 else torch.float32)
    stepscope.step(loss=on_device(loss), device="slow")
    time.sleep(0.01)
    if len(copies) > 2:  # one for each dtype, and then the next
        break
else:
    sys.exit("the losses were never copied")
print(len(reads), len(waits), flush=True)
os.kill(os.getpid(), 9)
"""
    done = run("record", "--quiet", "--", *torch_script(DEVICE + body))
    assert (done.returncode, done.stdout) == (137, "0 0\n"), done.stderr
    loss = ask("diagnose")["loss"]
    assert loss["first"] == 1 and loss["last"] > 2


def test_a_lazy_loss_is_read_only_at_the_end():
    body = """
        import stepscope
        class Lazy:
            def __float__(self):
                print("read")
                return 0.5
        for _ in range(20):
            stepscope.step(loss=Lazy())
        print("end")
    """
    assert run("record", "--", *script(body)).stdout == "end\nread\n"
    assert ask("diagnose")["loss"] == {"first": None, "last": 0.5}


def test_the_stored_sample_opens_and_its_drift_is_found_in_folded_steps():
    answer = ask("diagnose", ROOT / "tests/samples/record-v1")
    assert answer["kind"] == "record" and answer["steps"]["total"] == 12_000 > answer["steps"]["detailed"]
    assert answer["loss"]["first"] == 1 and answer["drift"]["ratio"] > 2
    assert sources(finding(answer, "step_time_drift")) == ["sum(seen)"]
    assert any(stall["step"] == 100 and sources(stall) == ["time.sleep(0.3)"] for stall in answer["stalls"]["first"])


def test_memory_stays_flat():
    body = """
        import os, stepscope
        def resident_kib(pid):
            return next(int(line.split()[1]) for line in open(f"/proc/{pid}/status") if line.startswith("RssAnon"))
        for _ in range(2):
            for _ in range(200_000):
                stepscope.step(samples=8, loss=0.5)
            print(resident_kib(os.getpid()))
    """
    early, late = map(int, run("record", *SMALL, "--", sys.executable, script(body)[1]).stdout.split())
    assert late - early < 1024
