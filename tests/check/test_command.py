"""What `check` does around its rules: its gate, its bounds, crashes, and the user's files."""

import json
import sys
from pathlib import Path

import pytest
from support import STEPS, ask, output_of, run, script, torch_script

EPOCHS = """
model.append(nn.Dropout(0.1))
optimizer, loader = sgd(), DataLoader(data, 4, shuffle=True)
held_out = DataLoader(TensorDataset(torch.randn(400, 16), Y[:400]), 4)
for epoch in range(1000):
    model.train()
    for count, (x, y) in enumerate(loader, 1):
        loss = learn(optimizer, x, y)
    model.eval()
    with torch.no_grad():
        print("batches", count, len([model(x) for x, _ in held_out]), flush=True)
    torch.save(model.state_dict(), "last.pt")
"""


def test_a_gate_an_accepted_finding_and_the_users_files():
    Path("last.pt").write_text("days of work")
    features = "torch.save([x for x, _ in DataLoader(data, 4)], 'features.pt')\n"
    command = torch_script(features + EPOCHS.replace("    model.train()\n", "").replace(", shuffle=True", ""))
    options = "--require", "clean", "--ignore", "repeated_data", "--epoch-batches", 3
    answer = ask("check", *options, command=command, exit_code=3)
    assert answer["status"] == "faults" and answer["gate"] == {"require": "clean", "passed": False}
    assert [each["id"] for each in answer["findings"] + answer["ignored"]] == ["training_in_eval_mode", "repeated_data"]
    assert answer["findings"][0]["numbers"]["first_step"] == 4
    assert answer["findings"][0]["where"][0]["source"] == "model.eval()"
    assert output_of(answer).splitlines()[:2] == ["batches 3 3"] * 2
    assert answer["reached"]["checkpoint"] and not answer["reached"]["end"] and 2 < answer["epochs"] < 1000
    assert Path("last.pt").read_text() == "days of work" and not Path("features.pt").exists()

    assert ask("diagnose")["findings"] == answer["findings"]
    Path(answer["run_dir"], "gate.json").write_text(json.dumps({"ignored": ["training_in_eval_mode", "repeated_data"]}))
    assert ask("diagnose")["status"] == "clean"


def test_a_nan_in_the_backward_pass_has_its_forward_line():
    command = torch_script("""
        optimizer = sgd()
        for step, (x, y) in enumerate(forever(DataLoader(data, 32, shuffle=True)), 1):
            scores = model(x).masked_fill(torch.arange(4) == 3, -torch.inf)[:, :3]
            size = (scores * (step < 70)).square().sum().sqrt()
            optimizer.zero_grad()
            (nn.functional.cross_entropy(scores, y % 3) + size).backward()
            optimizer.step()
    """)
    (found,) = ask("check", "--time-budget", 500, command=command)["findings"]
    assert found["id"] == "non_finite" and found["where"][0]["source"].startswith("size = ")
    assert (found["numbers"]["step"], found["numbers"]["pass"]) == (70, "backward") and "Sqrt" in found["title"]


@pytest.mark.parametrize(
    ("line", "is_doubted"),
    [
        ("torch.save({}, 'missing/last.pt')", False),
        pytest.param("assert count == len(loader)", True, marks=pytest.mark.full),
    ],
)
def test_a_late_crash_has_its_line(line, is_doubted):
    answer = ask("check", "--require", "clean", command=torch_script(f"{EPOCHS}    {line}\n"), exit_code=1)
    error = answer["error"]
    assert answer["status"] == "error" and answer["steps"] == 8 and error["may_be_from_rehearsal"] == is_doubted
    assert (Path(error["where"][0]["file"]), error["where"][0]["source"]) == (Path("train.py").resolve(), line)


@pytest.mark.full
def test_whole_epochs_can_be_asked_for():
    answer = ask("check", "--epoch-batches", 0, command=torch_script(EPOCHS))
    assert output_of(answer).startswith("batches 160 100") and answer["epoch_batches"] is None


@pytest.mark.full
@pytest.mark.parametrize("is_stuck", [False, True])
def test_the_budget_ends_a_script_that_never_evaluates_or_is_stuck(is_stuck):
    command = torch_script(f"""
        optimizer = sgd()
        for step in itertools.count():
            learn(optimizer, X, Y)
            time.sleep(600 * (step == 5 and {is_stuck}))
    """)
    answer = ask("check", "--time-budget", 15, command=command, exit_code=int(is_stuck))
    assert not answer["reached"]["evaluation"] and "training_in_eval_mode" not in answer["checked"]
    assert (answer["steps"] == 6 and answer["error"]["timed_out"]) if is_stuck else answer["status"] == "clean"


@pytest.mark.parametrize("text", ["print('no training')", STEPS + "train()"], ids=["nothing", "other_framework"])
def test_what_was_not_checked_is_never_clean(text):
    answer = ask("check", "--time-budget", 0.2, command=script(text), exit_code=1)
    assert answer["status"] == "error" and not answer["checked"] and "PyTorch" in answer["error"]["hint"]


def test_a_crash_before_any_training_has_its_line():
    error = ask("check", command=script("def load():\n    return {}['path']\nload()\n"), exit_code=1)["error"]
    assert [place["line"] for place in error["where"]] == [2, 3] and error["exception"] == "KeyError: 'path'"
    assert not error["may_be_from_rehearsal"]


def test_an_unknown_id_is_refused_before_anything_runs():
    done = run("check", "--ignore", "repeated_data,slow", "--", sys.executable, "-c", "open('ran', 'w')")
    assert (
        done.returncode == 2
        and "`slow`" in done.stderr
        and "softmax_twice" in done.stderr
        and not list(Path().iterdir())
    )
