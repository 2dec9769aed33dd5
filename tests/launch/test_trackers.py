"""`record --tensorboard` and `stepscope.metrics()`, read back by the trackers' own code."""

import itertools
import json
import shlex
import subprocess
from pathlib import Path

import pytest
from support import ROOT, STEPS, ask, recording, run, script, torch_script, wait_until
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ALERTING = """
from stepscope.monitor import PerformanceMonitor
os.makedirs("board")  # it must not be there yet
monitor = PerformanceMonitor({"slow_operation_ms": 1})
train(150)
with monitor.measure("<b>up\\nload</b>"):
    time.sleep(0.01)
train(250)
"""


def board(folder="board"):
    return EventAccumulator(folder, size_guidance={"scalars": 0, "tensors": 0}).Reload()


def curve(events, name):
    return {point.step: point.value for point in events.Scalars(f"stepscope/{name}")}


def test_the_curves_add_up_to_the_report_and_alerts_stay_text():
    done = run("record", "--tensorboard", "board", "--quiet", "--", *script(ALERTING, prelude=STEPS))
    assert done.returncode == 0, done.stderr
    events, answer = board(), ask("diagnose")
    times = curve(events, "step_time_ms")
    steps = list(times)
    assert steps == sorted(steps) and steps[:99] == list(range(2, 101)) and steps[-1] == 400 and len(steps) < 300
    measured_ms = sum(times[step] * (step - before) for before, step in itertools.pairwise(steps) if step > 5)
    assert measured_ms == pytest.approx(1e3 * answer["window"]["duration_s"], rel=1e-5)
    assert curve(events, "samples_per_s")[400] == pytest.approx(1e3 / times[400], rel=1e-5)
    phases = [tag for tag in events.Tags()["scalars"] if "/phases/" in tag]
    assert sum(events.Scalars(tag)[-1].value for tag in phases) == pytest.approx(1)
    assert sum(curve(events, "alerts").values()) == 1
    (alert,) = events.Tensors("stepscope/alert_messages")
    (text,) = alert.tensor_proto.string_val
    assert alert.step == 150 and text.startswith(b"    ") and b"<b>up load</b>" in text
    assert events.PluginTagToContent("text").keys() == {"stepscope/alert_messages"}


def test_only_the_first_rank_has_curves_and_they_come_while_it_runs():
    one = shlex.join(script("train(30 + 20 * int(os.environ['RANK']))\ntime.sleep(600)", prelude=STEPS))
    with recording(["sh", "-c", f"RANK=1 {one} & RANK=0 {one}"], "--tensorboard", "board"):
        wait_until(lambda: list(Path().glob("board/*")) and 30 in curve(board(), "step_time_ms"))
        assert [point.step for point in board().Scalars("stepscope/step_time_ms")] == list(range(2, 31))


def test_a_bad_folder_is_refused_at_once_and_one_that_goes_bad_costs_no_training():
    Path("file").touch()
    done = run("record", "--tensorboard", "file/board", "--", "touch", "ran")
    assert done.returncode == 2 and "--tensorboard" in done.stderr and not Path("ran").exists()
    done = run("record", "--tensorboard", "board", "--", *script("open('board', 'w')\ntrain(200)", prelude=STEPS))
    assert done.returncode == 0 and done.stderr.count("TensorBoard gets no more") == 1
    assert ask("diagnose")["steps"]["total"] == 200


def test_metrics_are_of_the_steps_since_the_last_call():
    body = """
        import json
        train(5)
        first, began = stepscope.metrics(), time.perf_counter()
        time.sleep(0.2), stepscope.step(samples=1)
        seconds = time.perf_counter() - began
        print(json.dumps([first, stepscope.metrics(), stepscope.metrics(), seconds]))
    """
    command = script(body, prelude=STEPS)
    assert json.loads(subprocess.check_output(command))[:3] == [{}, {}, {}]
    first, slow, none, seconds = json.loads(run("record", "--", *command).stdout)
    assert none == {} and first.keys() <= slow.keys() and slow["stepscope/step_time_ms"] >= 200
    assert slow["stepscope/samples_per_s"] == pytest.approx(1e3 / slow["stepscope/step_time_ms"])
    assert slow["stepscope/step_time_ms"] == pytest.approx(1e3 * seconds, rel=0.5)


@pytest.mark.full
def test_a_device_has_curves():
    body = f"""
sys.path.append({str(ROOT / "tests" / "unchanged")!r})
import queued
model.to("queued")
x, y, optimizer = X[:8].to("queued"), Y[:8].to("queued"), sgd()
for _ in range(60):
    learn(optimizer, x, y).item()
"""
    assert run("record", "--tensorboard", "board", "--", *torch_script(body)).returncode == 0
    events = board()
    assert all(0 < share <= 1 for share in curve(events, "device/busy_share").values())
    assert min(curve(events, "device/backward_ms").values()) > 0


TRACKERS = """
import json, mlflow, wandb
mlflow.set_tracking_uri("sqlite:///mlflow.db")
tracked, logged = mlflow.start_run(), wandb.init(mode="offline")
for step in range(10, 40, 10):
    train(10)
    figures = stepscope.metrics()
    wandb.log(figures, step=step)
    mlflow.log_metrics(figures, step=step)
history = mlflow.MlflowClient().get_metric_history(tracked.info.run_id, "stepscope/step_time_ms")
wandb.log({}, commit=True)
kept = [[point.step for point in history], history[-1].value, logged.summary["stepscope/step_time_ms"]]
open("kept", "w").write(json.dumps([*kept, figures["stepscope/step_time_ms"]]))
"""


@pytest.mark.full
def test_wandb_and_mlflow_take_the_metrics(monkeypatch):
    for name, value in (
        ("WANDB_ERROR_REPORTING", "false"),
        ("MLFLOW_DISABLE_TELEMETRY", "true"),
        ("HOME", str(Path.cwd())),
    ):
        monkeypatch.setenv(name, value)
    done = run("record", "--", ROOT / ".venv/trackers/bin/python", script(TRACKERS, prelude=STEPS)[1])
    assert done.returncode == 0, done.stderr[-3000:]
    steps, in_mlflow, in_wandb, given = json.loads(Path("kept").read_text())
    assert steps == [10, 20, 30] and in_mlflow == in_wandb == given
