"""Each planted bug is the only finding, and each script that merely looks wrong is clean."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from support import CUDA_PYTHON, ROOT, ask, run, two_ranks

SCRIPTS = Path(__file__).with_name("scripts")
MISSED = {"slices_overlap"}  # it has no DataLoader

# These are sent to the line that shows the bug, and not to the one that causes it.
ELSEWHERE = {
    "adam_in_float16",
    "initial_weights_not_broadcast",
    "learning_rate_far_too_high",
    "model_never_wrapped",
    "nan_in_the_data",
    "optimizer_of_another_model",
    "parameter_hidden_behind_a_cast",
    "rate_lowered_on_one_rank",
    "seeded_in_every_epoch",
}

# These cannot share a run: they are stopped or run again, or import a library.
ALONE = {
    "compiled_whole_graph_with_flex_attention",
    "cycled_loader_with_persistent_workers",
    "exported_and_traced_after_each_epoch",
    "lora",
    "one_long_epoch_that_evaluates_by_steps",
    "under_accelerate",
}


def cases_of(script):
    """Read without importing PyTorch: each case's finding or None, and its ranks."""
    found = re.findall(r'^@case\((?:"(\w+)")?(?:, )?(?:ranks=(\d))?\)\ndef (\w+)', (SCRIPTS / script).read_text(), re.M)
    assert len(found) == (SCRIPTS / script).read_text().count("\n@case(")
    return {name: (script, finding or None, int(ranks or 1)) for finding, ranks, name in found}


CASES = cases_of("bugs.py") | cases_of("meant.py")
SHARED = [
    name
    for name, (_, finding, ranks) in CASES.items()
    if ranks == 1 and name not in ALONE and finding not in ("crash", "short_crash", "non_finite")
]
QUICK = [
    "head_replaced",
    "no_zero_grad",
    "train_called_once",
    "no_eval_call",
    "generator_copied_into_workers",
    "split_twice",
    "mse_of_a_column_and_a_row",
    "softmax_layer_before_cross_entropy",
    "clipped_while_scaled",
    "total_counted_in_epochs",
    "frozen_backbone_in_eval_mode",
    "mean_teacher",
    "gan",
    "accumulation_of_sixteen",
    "pairwise_ranking",
    "idle_experts",
    "loss_on_the_training_set",
    "scaler_skips_steps",
]


def check(script, name, ranks):
    command = [sys.executable, str(SCRIPTS / script), *filter(None, [name])]
    done = run("check", "--json", "--", *(two_ranks(command) if ranks > 1 else command))
    return json.loads(done.stdout)


def outcome(answer):
    """The crash and the findings' ids, and whether one of the first three places is marked as the cause."""
    error, findings = answer["error"], answer["findings"]
    crash = ["short_crash" if error["may_be_from_rehearsal"] else "crash"] if error else []
    places = (error or findings[0])["where"][:3] if error or findings else []
    return crash + [each["id"] for each in findings], any("# cause" in (place["source"] or "") for place in places)


def assert_right(name, answer):
    finding = CASES[name][1]
    if name in MISSED:
        assert answer["status"] == "clean" and finding not in answer["checked"]
    else:
        assert outcome(answer) == (([finding], name not in ELSEWHERE) if finding else ([], False)), answer["verdict"]
        if name == "no_zero_grad":
            assert answer["findings"][0]["numbers"]["first_step"] == 2
        assert answer["steps"] and (finding or "loss_broadcast" in answer["checked"] or "vmap" in name)


@pytest.mark.parametrize(
    "names", [QUICK, pytest.param(sorted(set(SHARED) - set(QUICK)), marks=pytest.mark.full)], ids=["quick", "rest"]
)
def test_many_cases_in_one_run(names, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    answer = ask("check", "--time-budget", 3600, command=[sys.executable, SCRIPTS / "in_turn.py", *names])
    folder = Path(answer["run_dir"])
    ran = {
        name: (pid, status)
        for name, pid, status in re.findall(r"^case (\w+) (\d+) (\d+)$", (folder / "stdout.log").read_text(), re.M)
    }
    assert {name: status for name, (_, status) in ran.items()} == dict.fromkeys(names, "0")
    wrong = {}
    for name, (pid, _) in ran.items():
        others = [f"{other}[-.]*" for other, _ in ran.values() if other != pid]
        shutil.copytree(folder, name, ignore=shutil.ignore_patterns(*others))
        try:
            assert_right(name, ask("diagnose", name))
        except AssertionError as error:
            wrong[name] = str(error)
    assert not wrong


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in CASES if name not in SHARED])
def test_a_case_by_itself(name):
    script, _, ranks = CASES[name]
    assert_right(name, check(script, name, ranks))


FRAMEWORKS = {"hugging_face.py": 1, "lightning_fit.py": 2}  # their columns in the manual's table
TABLE = re.findall(
    r"^\| `(\w+)` \| (found.*?|missed) \| (found.*?|missed) \|$",
    (ROOT / "docs/how-it-works/check.md").read_text(),
    re.M,
)


@pytest.mark.full
@pytest.mark.parametrize("script", FRAMEWORKS)
@pytest.mark.parametrize("row", TABLE, ids=lambda row: row[0])
def test_the_manuals_table_of_frameworks(script, row, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    finding, ranks = runpy.run_path(str(SCRIPTS / script))["BUGS"][row[0]]
    found, has_line = outcome(check(script, row[0], ranks))
    said = "missed" if found != [finding] else "found, with its line" if has_line else "found"
    assert row[FRAMEWORKS[script]] == said


def test_that_table_has_every_finding():
    assert {row[0] for row in TABLE} == {finding for _, finding, _ in CASES.values()} - {None, "crash", "short_crash"}


@pytest.mark.full
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("script", FRAMEWORKS)
def test_a_right_framework_script_is_clean(script, ranks):
    answer = check(script, "", ranks)
    assert answer["status"] == "clean" and all(answer["reached"].values()) and len(answer["checked"]) == 10 + ranks


@pytest.mark.full
@pytest.mark.parametrize("program", runpy.run_path(str(ROOT / "tests/programs/table.py"))["PROGRAMS"])
def test_a_real_program_has_no_false_alarm(program, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    python = CUDA_PYTHON if program == "timm_images" else sys.executable
    answer = ask("check", command=[python, ROOT / f"tests/programs/{program}.py"])
    unshuffled = ["repeated_data"] if program == "lightning_classifier" else []
    assert outcome(answer)[0] == unshuffled and "parameter_not_updated" in answer["checked"]
